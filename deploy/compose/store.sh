# Makes the key store on the first install, and never again. If the database is lost later, an empty
# store in its place would give the old version numbers to new keys.
set -eu

note=/first-install/make-store
if [ -e $note ]; then
    kempool store init --if-missing
    rm $note
else
    echo "This is not the first install, so no key store is made."
fi
