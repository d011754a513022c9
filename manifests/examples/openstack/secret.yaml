# Credentials written by hand. `ipkeeperctl openstack create-trust` prints such a Secret.
apiVersion: v1
kind: Secret
metadata:
  name: ipkeeper-cloud
  namespace: kube-system
stringData:
  cloud-config: |
    [Global]
    auth-url="https://keystone.example.com:5000/v3"
    region="RegionOne"
    user-id="TRUSTEE_ID"
    password="TRUSTEE_PASSWORD"
    trust-id="TRUST_ID"
  # The cloud's CA in PEM, if it is a private one.
  cacert: ""
