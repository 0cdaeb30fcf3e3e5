// Seals and opens with Go's crypto/hpke. Reads one request a line, and answers in hex.
package main

import (
	"crypto/hpke"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
)

type request struct {
	Kem, Kdf, Aead                      uint16
	Public, Private, Info, Aad, Message []byte
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func main() {
	for input := json.NewDecoder(os.Stdin); input.More(); {
		var r request
		must(0, input.Decode(&r))
		kem, kdf, aead := must(hpke.NewKEM(r.Kem)), must(hpke.NewKDF(r.Kdf)), must(hpke.NewAEAD(r.Aead))
		if r.Private != nil {
			plaintext := must(hpke.Open(must(kem.NewPrivateKey(r.Private)), kdf, aead, r.Info, r.Message))
			fmt.Println(hex.EncodeToString(plaintext))
			continue
		}
		enc, sender, err := hpke.NewSender(must(kem.NewPublicKey(r.Public)), kdf, aead, r.Info)
		must(0, err)
		fmt.Println(hex.EncodeToString(enc), hex.EncodeToString(must(sender.Seal(r.Aad, r.Message))))
	}
}
