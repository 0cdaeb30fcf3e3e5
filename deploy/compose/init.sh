# Fills a folder of /out for each service. What is there stays, except that `renew` replaces the
# certificates.
set -eu
umask 077

kempool=10001
grafana=472
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT

# give SOURCE PLACE OWNER. Root cannot read the file afterwards, but can replace it.
give() {
    rm -f "/out/$2.new"
    cp "$1" "/out/$2.new"
    chown "$3" "/out/$2.new"
    mv -f "/out/$2.new" "/out/$2"
}

give_once() {
    [ -e "/out/$2" ] || give "$@"
}

password() {
    od -An -N24 -tx1 /dev/urandom | tr -d ' \n'
}

# Only an installation that has no file yet may make a key store. store.sh uses this note up.
[ -n "$(find /out -type f)" ] || touch /out/first-install/make-store
chown $kempool /out/first-install

cd "$work"
password > grafana
give_once grafana grafana/password $grafana
password > postgres
give_once postgres postgres/password 0

# Only the server shares the database's network, and private keys cross it sealed.
printf '[store]\nurl = "postgresql://kempool:%s@postgres/kempool?sslmode=disable"\n' \
    "$(cat /out/postgres/password)" > store.toml
give_once store.toml server/store.toml $kempool

if [ "${1-}" = renew ]; then
    rm -f /out/server/issued
elif [ -e /out/server/issued ]; then
    echo "The certificates exist already."
    exit
fi

# The SQLite stores that these make go with $work. The server's own store is in PostgreSQL.
kempool pki init pki --host server --client nginx --days 365 > /dev/null
# The site has an authority of its own, so that its key opens nothing else.
kempool pki init site --host nginx --days 365 > /dev/null

give_once pki/master.key server/master.key $kempool
give_once pki/policy.toml server/policy.toml $kempool
for name in admin board nginx server; do
    for file in ca.pem $name.pem $name.key; do
        give pki/$file $name/$file $kempool
    done
done
give site/server.pem nginx/site.crt $kempool
give site/server.key nginx/site.key $kempool
give site/ca.pem admin/site-ca.pem $kempool

# The long deadline is for simulators.
kempool tls config --server server:7443 --timeout 1 --module /usr/local/lib/kempool-provider.so \
    --ca pki/ca.pem --cert pki/nginx.pem --cert-key pki/nginx.key > draft.cnf
sed "s|$work/pki/|/etc/kempool/|" draft.cnf > openssl.cnf
give openssl.cnf nginx/openssl.cnf $kempool

touch /out/server/issued
echo "Made certificates for 365 days."
