# A bare Pod. If it is deleted, its address waits 30 minutes for a pod of the same name.
apiVersion: v1
kind: Pod
metadata:
  name: jump-host
  annotations:
    ipkeeper.generals.space/ip_address: 192.168.1.70/24
    ipkeeper.generals.space/release: 30m
spec:
  containers:
    - name: shell
      image: busybox:stable
      command: [sleep, infinity]
