# cache-0 gets .60 and ::60, cache-1 gets .61 and ::61, and so on. With `release: never` they get
# them back even if the StatefulSet is deleted and made again.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: cache
  annotations:
    ipkeeper.generals.space/ip_pool: |
      192.168.1.60-192.168.1.62/24
      fd00:1::60-fd00:1::62/64
    ipkeeper.generals.space/release: never
spec:
  replicas: 3
  serviceName: cache
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels: {app: cache}
    spec:
      containers:
        - name: cache
          image: memcached:1
