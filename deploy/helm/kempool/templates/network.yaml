{{- if .Values.networkPolicy.enabled }}
{{- $server := list . "server" }}
{{- $board := list . "board" }}
{{- /* A rule with no peers would admit everyone, so it is left out. */}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kempool.name" . }}
  labels: {{- include "kempool.labels" $server | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kempool.selector" $server | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    {{- with .Values.networkPolicy.clients }}
    - from: {{ toJson . }}
      ports: [{ port: 7443 }, { port: 7444 }]
    {{- end }}
    {{- with .Values.networkPolicy.monitoring }}
    - from: {{ toJson . }}
      ports: [{ port: 7080 }]
    {{- end }}
  egress:
    {{- include "kempool.storeEgress" . | nindent 4 }}
    {{- if and .Values.tokens.issuer .Values.networkPolicy.issuer }}
    - to: {{ toJson .Values.networkPolicy.issuer }}
      ports:
        {{- range .Values.networkPolicy.issuerPorts }}
        - port: {{ . }}
        {{- end }}
    {{- end }}
    {{- if and .Values.boards.addresses .Values.boards.cidrs }}
    - to:
        {{- range .Values.boards.cidrs }}
        - ipBlock: { cidr: {{ quote . }} }
        {{- end }}
      ports:
        {{- range .Values.boards.addresses }}
        - port: {{ splitList ":" . | last | atoi }}
        {{- end }}
    {{- end }}
    {{- if .Values.virtualBoards.replicas }}
    - to:
        - podSelector:
            matchLabels: {{- include "kempool.selector" $board | nindent 14 }}
      ports: [{ port: 7501 }]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ include "kempool.name" . }}-boards
  labels: {{- include "kempool.labels" $board | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "kempool.selector" $board | nindent 6 }}
  # Boards see secrets, and may open no connection.
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {{- include "kempool.selector" $server | nindent 14 }}
      ports: [{ port: 7501 }]
    {{- end }}
{{- end }}
