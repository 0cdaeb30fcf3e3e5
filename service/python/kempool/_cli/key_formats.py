"""The forms in which `key public` gives a key."""

import base64
import json

import kempool
from kempool import _native
from kempool._cli.failure import BadInput

FORMATS = ["pem", "der", "raw", "jwk", "age"]
BINARY = ["der", "raw"]


def encode(key: kempool.PublicKey, form: str) -> bytes:
    if form == "raw":
        return key.public_key
    if form == "age":
        return _native.encode_age_recipient(key.algorithm, key.public_key).encode() + b"\n"
    if form == "jwk":
        if not key.algorithm.startswith("ML-KEM-"):
            raise BadInput(f"only ML-KEM keys have a form as a JWK, but this is {key.algorithm}")
        digits = base64.urlsafe_b64encode(key.public_key).decode().rstrip("=")
        return json.dumps({"kty": "AKP", "alg": key.algorithm, "pub": digits}).encode() + b"\n"
    if key.pem is None:
        raise BadInput(f"no standard gives {key.algorithm} keys a form as {form}; use raw")
    if form == "der":
        return base64.b64decode("".join(key.pem.splitlines()[1:-1]))
    return key.pem.encode()
