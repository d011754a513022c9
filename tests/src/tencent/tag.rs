//! Tags.

use serde_json::{Value, json};

use super::request::{Members, Refusal, Reply, VIOLATION, page, require};
use super::{REGION, World};

pub fn perform(world: &mut World, action: &str, request: &Value) -> Reply {
    match action {
        "CreateTag" => {
            require(world.tags.insert(pair(request)?), "ResourceInUse.TagDuplicate", "It exists")?
        }
        "DeleteTag" => require(
            world.tags.remove(&pair(request)?),
            "ResourceNotFound.TagNonExist",
            "No such tag",
        )?,
        "DescribeTags" => {
            let keys = request.texts("TagKeys");
            let found = world
                .tags
                .iter()
                .filter(|(key, _)| keys.is_empty() || keys.contains(&key.as_str()));
            return page(
                request,
                "Tags",
                found.map(|(key, value)| json!({"TagKey": key, "TagValue": value})),
            );
        }
        "TagResources" => return tag_resources(world, request),
        _ => return Err(Refusal::violation("not simulated")),
    }
    Ok(json!({}))
}

pub fn pair(tag: &Value) -> Result<(String, String), Refusal> {
    let valid = |text: &str| {
        (1..=127).contains(&text.len())
            && text.chars().all(|c| c.is_alphanumeric() || " +-=._:/@".contains(c))
    };
    let (key, value) = (tag.text("TagKey"), tag.text("TagValue"));
    require(
        valid(key) && valid(value),
        VIOLATION,
        "a tag is empty, too long or has a forbidden character",
    )?;
    Ok((key.to_owned(), value.to_owned()))
}

fn tag_resources(world: &mut World, request: &Value) -> Reply {
    let tags = request.batch("Tags", 10)?.iter().map(pair).collect::<Result<Vec<_>, _>>()?;
    request.batch("ResourceList", 10)?;
    let mut failed = Vec::new();
    for resource in request.texts("ResourceList") {
        let id = match resource.split(':').collect::<Vec<_>>()[..] {
            ["qcs", "", "clb", REGION, _, name] => name.strip_prefix("clb/"),
            _ => None,
        };
        match world.balancers.iter_mut().find(|balancer| Some(balancer.id.as_str()) == id) {
            Some(balancer) => balancer.tags.extend(tags.clone()),
            None => failed.push(json!({"Resource": resource, "Code": "ResourceNotFound", "Message": "No such resource"})),
        }
    }
    Ok(json!({"FailedResources": failed}))
}
