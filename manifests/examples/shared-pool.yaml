# A range that a firewall lets through, and two workloads that draw on it.
apiVersion: ipkeeper.generals.space/v1
kind: StaticIP
metadata:
  name: allow-listed
spec:
  ipPool: 192.168.1.80-192.168.1.95/24
  gateway: 192.168.1.1
  exclude: 192.168.1.88
  release: 24h
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: report
  annotations:
    ipkeeper.generals.space/pool: allow-listed
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: report
              image: busybox:stable
              command: [ip, address, show, eth0]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: collector
  annotations:
    ipkeeper.generals.space/pool: allow-listed
spec:
  selector:
    matchLabels: {app: collector}
  template:
    metadata:
      labels: {app: collector}
    spec:
      containers:
        - name: collector
          image: busybox:stable
          command: [sleep, infinity]
