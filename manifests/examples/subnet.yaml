# An administrator's subnet, and a workload that takes any address from it and keeps it.
# Once one IPSubnet exists, every new fixed address in the cluster must lie in one.
apiVersion: ipkeeper.generals.space/v1
kind: IPSubnet
metadata:
  name: office
spec:
  cidr: 192.168.1.0/24, fd00:1::/64
  gateway: 192.168.1.1
  # The DHCP range, and machines with addresses of their own.
  exclude: 192.168.1.2-192.168.1.49, 192.168.1.200-192.168.1.254
  namespaceSelector:
    matchExpressions:
      - {key: kubernetes.io/metadata.name, operator: NotIn, values: [sandbox]}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: intranet
  annotations:
    ipkeeper.generals.space/subnet: office
spec:
  replicas: 2
  selector:
    matchLabels: {app: intranet}
  template:
    metadata:
      labels: {app: intranet}
    spec:
      nodeSelector:
        subnet.ipkeeper.generals.space/office: "true"
      containers:
        - name: web
          image: nginx:stable
