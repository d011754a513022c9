# shellcheck shell=bash
# etcd, the API server, the controller manager and the scheduler, with their certificates.

PKI=$LAB_DIR/pki

api_url() {
    local host
    host=$(lan_address control)
    [[ $host != *:* ]] || host="[$host]"
    echo "https://$host:6443"
}

# certificate NAME SUBJECT [OPENSSL-ARGS...]
certificate() {
    openssl req -x509 -config /dev/null -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 \
        -keyout "$PKI/$1.key" -out "$PKI/$1.crt" -subj "$2" "${@:3}" 2>>"$PKI/openssl.log"
}

# identity NAME SUBJECT [OPENSSL-ARGS...]: a certificate signed by the CA, and its kubeconfig.
identity() {
    certificate "$@" -CA "$PKI/ca.crt" -CAkey "$PKI/ca.key" -addext basicConstraints=CA:FALSE
    cat >"$PKI/$1.kubeconfig" <<END
apiVersion: v1
kind: Config
current-context: lab
contexts: [{name: lab, context: {cluster: lab, user: lab}}]
clusters: [{name: lab, cluster: {server: "$(api_url)", certificate-authority: $PKI/ca.crt}}]
users: [{name: lab, user: {client-certificate: $PKI/$1.crt, client-key: $PKI/$1.key}}]
END
}

make_pki() {
    mkdir -m 700 "$PKI"
    certificate ca /CN=lab-ca -addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign
    certificate service-accounts /CN=service-accounts
    identity apiserver /CN=kube-apiserver \
        -addext "subjectAltName=IP:$(lan_address control),IP:10.96.0.1,IP:fd00:96::1,DNS:kubernetes.default.svc"
    identity admin /O=system:masters/CN=admin
    identity controller-manager /CN=system:kube-controller-manager
    identity scheduler /CN=system:kube-scheduler
    identity proxy /CN=system:kube-proxy
}

api_get() {
    inside control curl -qgfsS --noproxy '*' --max-time 10 --cacert "$PKI/ca.crt" \
        --cert "$PKI/admin.crt" --key "$PKI/admin.key" "$(api_url)$1"
}

await_api_server() { wait_for 180 kube-apiserver api_get /readyz; }

# Pods need both of these.
await_controller_manager() {
    wait_for 120 "the default service account" api_get /api/v1/namespaces/default/serviceaccounts/default
    wait_for 120 "the root CA" api_get /api/v1/namespaces/default/configmaps/kube-root-ca.crt
}

start_control_plane() {
    make_pki
    daemon control etcd --data-dir "$LAB_DIR/control/etcd" --listen-peer-urls http://127.0.0.1:2380 \
        --listen-client-urls http://127.0.0.1:2379 --advertise-client-urls http://127.0.0.1:2379
    wait_for 60 etcd inside control curl -qfs --noproxy '*' http://127.0.0.1:2379/health
    start_api_server
    start_controller_manager
    ((LAB_NODES + LAB_BARE == 0)) ||
        daemon control kube-scheduler --kubeconfig "$PKI/scheduler.kubeconfig" --leader-elect=false --secure-port 0
}

start_api_server() {
    local flags
    read -ra flags <<<"$LAB_APISERVER_ARGS"
    # With no kubelets, Nodes are written by hand and nothing would lift the not-ready taint.
    ((LAB_NODES)) || flags+=(--disable-admission-plugins TaintNodesByCondition)
    daemon control kube-apiserver --etcd-servers http://127.0.0.1:2379 \
        --advertise-address "$(lan_address control)" --service-cluster-ip-range "$(each_family service_cidr)" \
        --tls-cert-file "$PKI/apiserver.crt" --tls-private-key-file "$PKI/apiserver.key" \
        --client-ca-file "$PKI/ca.crt" --authorization-mode Node,RBAC \
        --enable-admission-plugins NodeRestriction --allow-privileged \
        --service-account-issuer https://kubernetes.default.svc \
        --service-account-key-file "$PKI/service-accounts.crt" \
        --service-account-signing-key-file "$PKI/service-accounts.key" \
        --kubelet-client-certificate "$PKI/admin.crt" --kubelet-client-key "$PKI/admin.key" \
        --kubelet-preferred-address-types InternalIP "${flags[@]}"
    await_api_server
}

start_controller_manager() {
    local flags
    read -ra flags <<<"$LAB_CONTROLLER_MANAGER_ARGS"
    ((LAB_NODES)) || flags+=('--controllers=*,-node-lifecycle-controller')
    daemon control kube-controller-manager --kubeconfig "$PKI/controller-manager.kubeconfig" \
        --leader-elect=false --secure-port 0 --use-service-account-credentials \
        --root-ca-file "$PKI/ca.crt" --service-account-private-key-file "$PKI/service-accounts.key" \
        --flex-volume-plugin-dir "$LAB_DIR/control/flex" --kube-api-qps 200 --kube-api-burst 400 \
        --allocate-node-cidrs --cluster-cidr "$(each_family pod_cidr)" \
        --node-monitor-period 2s --node-monitor-grace-period "$LAB_NODE_GRACE" --node-eviction-rate 10 \
        "${flags[@]}"
}
