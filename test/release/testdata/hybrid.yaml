---
# Source: multiccm/templates/poddisruptionbudget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: multiccm
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/instance: "multiccm"
    app.kubernetes.io/version: "v0.2.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: "multiccm-0.2.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: multiccm
      app.kubernetes.io/instance: "multiccm"

---
# Source: multiccm/templates/serviceaccount.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: multiccm
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/instance: "multiccm"
    app.kubernetes.io/version: "v0.2.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: "multiccm-0.2.0"

---
# Source: multiccm/templates/config.yaml
apiVersion: v1
kind: Secret
metadata:
  name: multiccm.aws.config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/instance: "multiccm"
    app.kubernetes.io/version: "v0.2.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: "multiccm-0.2.0"
data:
  cloud.conf: "W0dsb2JhbF0KQ3JlZGVudGlhbHNGaWxlID0gIi9ldGMvbXVsdGljY20vYXdzL2NyZWRlbnRpYWxzL2NyZWRlbnRpYWxzIgpLdWJlcm5ldGVzQ2x1c3RlcklEID0gInByb2QiClJlZ2lvbiA9ICJ1cy1lYXN0LTEiClZQQyA9ICJ2cGMtMDEyMzQ1Njc4OWFiY2RlZjAiCg=="
---
# Source: multiccm/templates/config.yaml
apiVersion: v1
kind: Secret
metadata:
  name: multiccm.vsphere.config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/instance: "multiccm"
    app.kubernetes.io/version: "v0.2.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: "multiccm-0.2.0"
data:
  cloud.conf: "Z2xvYmFsOgogIHNlY3JldHNEaXJlY3Rvcnk6IC9ldGMvbXVsdGljY20vdnNwaGVyZS9jcmVkZW50aWFscwp2Y2VudGVyOgogIG1haW46CiAgICBkYXRhY2VudGVyczoKICAgIC0gZGMxCiAgICBzZXJ2ZXI6IHZjZW50ZXIuZXhhbXBsZS5jb20K"

---
# Source: multiccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  labels:
    app.kubernetes.io/instance: multiccm
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/version: v0.2.0
    helm.sh/chart: multiccm-0.2.0
  name: multiccm.kube-system:controllers
rules:
  - apiGroups:
    - authentication.k8s.io
    resources:
    - tokenreviews
    verbs:
    - create
  - apiGroups:
    - authorization.k8s.io
    resources:
    - subjectaccessreviews
    verbs:
    - create
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - get
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - services
    verbs:
    - list
    - watch
  - apiGroups:
    - ""
    resources:
    - events
    verbs:
    - create
    - patch
  - apiGroups:
    - ""
    resources:
    - nodes
    - nodes/status
    verbs:
    - patch
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - multiccm-aws
    - multiccm-vsphere
    resources:
    - leases
    verbs:
    - list
  - apiGroups:
    - ""
    resources:
    - nodes
    verbs:
    - delete
  - apiGroups:
    - ""
    resources:
    - services/status
    verbs:
    - patch
---
# Source: multiccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: multiccm
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/version: v0.2.0
    helm.sh/chart: multiccm-0.2.0
  name: multiccm.kube-system:controllers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: multiccm.kube-system:controllers
subjects:
  - kind: ServiceAccount
    name: multiccm
    namespace: "kube-system"
---
# Source: multiccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  labels:
    app.kubernetes.io/instance: multiccm
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/version: v0.2.0
    helm.sh/chart: multiccm-0.2.0
  name: multiccm.kube-system:leases
  namespace: kube-system
rules:
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - list
    - watch
  - apiGroups:
    - coordination.k8s.io
    resources:
    - leases
    verbs:
    - create
  - apiGroups:
    - coordination.k8s.io
    resourceNames:
    - multiccm-aws
    - multiccm-vsphere
    - multiccm.default-load-balancer
    resources:
    - leases
    verbs:
    - get
    - update
---
# Source: multiccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: multiccm
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/version: v0.2.0
    helm.sh/chart: multiccm-0.2.0
  name: multiccm.kube-system:authentication
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
  - kind: ServiceAccount
    name: multiccm
    namespace: "kube-system"
---
# Source: multiccm/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  labels:
    app.kubernetes.io/instance: multiccm
    app.kubernetes.io/managed-by: Helm
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/version: v0.2.0
    helm.sh/chart: multiccm-0.2.0
  name: multiccm.kube-system:leases
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: multiccm.kube-system:leases
subjects:
  - kind: ServiceAccount
    name: multiccm
    namespace: "kube-system"

---
# Source: multiccm/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: multiccm
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: multiccm
    app.kubernetes.io/instance: "multiccm"
    app.kubernetes.io/version: "v0.2.0"
    app.kubernetes.io/managed-by: Helm
    helm.sh/chart: "multiccm-0.2.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: multiccm
      app.kubernetes.io/instance: "multiccm"
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: multiccm
        app.kubernetes.io/managed-by: Helm
        app.kubernetes.io/name: multiccm
        app.kubernetes.io/version: v0.2.0
        helm.sh/chart: multiccm-0.2.0
    spec:
      serviceAccountName: multiccm
      priorityClassName: "system-cluster-critical"
      hostNetwork: true
      dnsPolicy: Default
      enableServiceLinks: false
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists}
        - {key: node.kubernetes.io/not-ready, operator: Exists}
        - {key: node.kubernetes.io/network-unavailable, operator: Exists}
        - {key: node-role.kubernetes.io/control-plane, operator: Exists}
        - {key: node-role.kubernetes.io/master, operator: Exists}
        - {key: node-role.kubernetes.io/controlplane, operator: Exists}
        - {key: node-role.kubernetes.io/etcd, operator: Exists}
        - {key: CriticalAddonsOnly, operator: Exists}
        - {key: node.cluster.x-k8s.io/uninitialized, operator: Exists}
        - {key: node.cilium.io/agent-not-ready, operator: Exists}
        - {key: cni.istio.io/not-ready, operator: Exists}
        - {key: ebs.csi.aws.com/agent-not-ready, operator: Exists}
        - {key: efs.csi.aws.com/agent-not-ready, operator: Exists}
        - {key: karpenter.sh/unregistered, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile:
          type: RuntimeDefault
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: node-role.kubernetes.io/control-plane
                operator: Exists
            - matchExpressions:
              - key: node-role.kubernetes.io/master
                operator: Exists
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - podAffinityTerm:
              labelSelector:
                matchLabels:
                  app.kubernetes.io/instance: multiccm
                  app.kubernetes.io/name: multiccm
              topologyKey: topology.kubernetes.io/zone
            weight: 100
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                app.kubernetes.io/instance: multiccm
                app.kubernetes.io/name: multiccm
            topologyKey: kubernetes.io/hostname
      containers:
        - name: multiccm
          image: "multiccm:v0.2.0"
          imagePullPolicy: IfNotPresent
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          args:
            - "--enabled-providers=aws,vsphere"
            - "--leader-elect-resource-namespace=kube-system"
            - "--secure-port=10268"
            - "--provider-config=aws=/etc/multiccm/aws/config/cloud.conf"
            - "--provider-config=vsphere=/etc/multiccm/vsphere/config/cloud.conf"
          ports:
            - name: https
              containerPort: 10268
              hostPort: 10268
          livenessProbe:
            httpGet:
              host: 127.0.0.1
              scheme: HTTPS
              port: https
              path: /healthz
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 6
          readinessProbe:
            httpGet:
              host: 127.0.0.1
              scheme: HTTPS
              port: https
              path: /readyz
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
          volumeMounts:
            - mountPath: /etc/multiccm/aws/config
              name: aws-config
              readOnly: true
            - mountPath: /etc/multiccm/aws/credentials
              name: aws-credentials
              readOnly: true
            - mountPath: /etc/multiccm/vsphere/config
              name: vsphere-config
              readOnly: true
            - mountPath: /etc/multiccm/vsphere/credentials
              name: vsphere-credentials
              readOnly: true
      volumes:
        - name: aws-config
          secret:
            optional: true
            secretName: multiccm.aws.config
        - name: aws-credentials
          secret:
            optional: true
            secretName: aws-credentials
        - name: vsphere-config
          secret:
            optional: true
            secretName: multiccm.vsphere.config
        - name: vsphere-credentials
          secret:
            optional: true
            secretName: vsphere-credentials
