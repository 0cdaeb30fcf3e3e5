#!/bin/sh
# Decapsulates by a stored key's name with curl. Usage: curl.sh URL KEY [CURL'S OPTIONS].
#
#   curl.sh http://127.0.0.1:7480 web/tls                                  # through `kempool proxy`
#   curl.sh http://localhost web/tls --unix-socket /run/kempool/proxy.sock
#   curl.sh https://127.0.0.1:7444 web/tls --cacert ca.pem --cert web.pem --key web.key
#
# The last needs a curl built on OpenSSL 3.5 or later.
set -eu
url=${1:?usage: curl.sh URL KEY [OPTIONS]} key=${2:?usage: curl.sh URL KEY [OPTIONS]}
shift 2

call() {
    method=$1
    shift
    reply=$(curl --silent --show-error --fail-with-body --max-time 30 --json @- "$@" \
        "$url/v1/kem/$method") || { printf '%s\n' "$reply" >&2; return 1; }
    printf '%s\n' "$reply"
}
field() { printf '%s\n' "$2" | sed -n "s|.*\"$1\": *\"\{0,1\}\([A-Za-z0-9+/=]*\).*|\1|p"; }

sent=$(printf '{"key_name": "%s"}' "$key" | call encapsulate "$@")
opened=$(printf '{"key_name": "%s", "key_version": %s, "ciphertext": "%s"}' \
    "$key" "$(field key_version "$sent")" "$(field ciphertext "$sent")" | call decapsulate "$@")

secret=$(field shared_secret "$opened")
[ "$secret" = "$(field shared_secret "$sent")" ] || { echo "the secrets differ" >&2; exit 1; }
echo "agreed on $(printf '%s' "$secret" | base64 -d | wc -c) bytes"
