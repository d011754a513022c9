# One replica on one LAN address. A rollout hands the address from the old pod to the new one.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  annotations:
    ipkeeper.generals.space/ip_pool: 192.168.1.50/24
    ipkeeper.generals.space/gateway: 192.168.1.1
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web}
    spec:
      containers:
        - name: web
          image: nginx:stable
          readinessProbe:
            httpGet: {port: 80}
