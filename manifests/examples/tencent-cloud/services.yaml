# Three ways to serve the pods labelled app=web. The backends are the nodes labelled
# kubernetes.io/role=node.

# Inside the VPC.
apiVersion: v1
kind: Service
metadata:
  name: web-private
  annotations:
    service.beta.kubernetes.io/tencentcloud-loadbalancer-type-internal-subnet-id: subnet-0a1b2c3d
    service.beta.kubernetes.io/tencentcloud-loadbalancer-health-check-switch: "1"
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
# Public, and the pods see their clients' addresses.
apiVersion: v1
kind: Service
metadata:
  name: web-public
  annotations:
    service.beta.kubernetes.io/tencentcloud-loadbalancer-type: public
    service.beta.kubernetes.io/tencentcloud-loadbalancer-health-check-switch: "1"
spec:
  type: LoadBalancer
  externalTrafficPolicy: Local
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
---
# Public, by host name.
apiVersion: v1
kind: Service
metadata:
  name: web-http
  annotations:
    service.beta.kubernetes.io/tencentcloud-loadbalancer-type: public
    service.beta.kubernetes.io/tencentcloud-loadbalancer-listener-protocol: HTTP
    service.beta.kubernetes.io/tencentcloud-loadbalancer-listener-http-rules: example.com;www.example.com
    service.beta.kubernetes.io/tencentcloud-loadbalancer-health-check-switch: "1"
    service.beta.kubernetes.io/tencentcloud-loadbalancer-health-check-http-path: /healthz
spec:
  type: LoadBalancer
  selector: {app: web}
  ports: [{port: 80, targetPort: 8080}]
