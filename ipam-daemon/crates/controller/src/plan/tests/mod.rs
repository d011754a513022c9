mod eviction;
mod handover;
mod nodes;
mod pools;
mod reclaim;
mod scene;
mod upgrade;
