// A key exchange through kempool. With buf on PATH:
//
//	go generate && go run . 127.0.0.1:7443
//
// credentials.go has the variables for TLS and for a token.
package main

//go:generate buf generate

import (
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"log"
	"os"
	"time"

	"google.golang.org/grpc"

	kempool "example/gen/kempool/v1"
)

const algorithm = "X-Wing"

func exchange(ctx context.Context, kem kempool.KemServiceClient) error {
	pair, err := kem.Keygen(ctx, &kempool.KeygenRequest{Algorithm: algorithm})
	if err != nil {
		return err
	}
	sent, err := kem.Encapsulate(ctx, &kempool.EncapsulateRequest{
		Algorithm: algorithm,
		Key:       &kempool.EncapsulateRequest_PublicKey{PublicKey: pair.PublicKey},
	})
	if err != nil {
		return err
	}
	opened, err := kem.Decapsulate(ctx, &kempool.DecapsulateRequest{
		Algorithm:  algorithm,
		Key:        &kempool.DecapsulateRequest_PrivateKey{PrivateKey: pair.PrivateKey},
		Ciphertext: sent.Ciphertext,
	})
	if err != nil {
		return err
	}
	if subtle.ConstantTimeCompare(sent.SharedSecret, opened.SharedSecret) != 1 {
		return errors.New("the secrets differ")
	}
	fmt.Printf("agreed on %d bytes, in %v\n", len(sent.SharedSecret), opened.Execution.Backend)
	return nil
}

func main() {
	if len(os.Args) != 2 {
		log.Fatal("usage: example HOST:PORT | unix:PATH")
	}
	options, err := dialOptions()
	if err != nil {
		log.Fatal(err)
	}
	connection, err := grpc.NewClient(os.Args[1], options...)
	if err != nil {
		log.Fatal(err)
	}
	defer connection.Close()
	ctx, cancel := context.WithTimeout(context.Background(), 30*time.Second)
	defer cancel()
	if err := exchange(ctx, kempool.NewKemServiceClient(connection)); err != nil {
		log.Fatal(err)
	}
}
