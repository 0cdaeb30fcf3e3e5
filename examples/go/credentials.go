package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
)

// tokenFile sends a file's token with each call. It is read each time, since it is renewed.
type tokenFile string

func (path tokenFile) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	token, err := os.ReadFile(string(path))
	return map[string]string{"authorization": "Bearer " + strings.TrimSpace(string(token))}, err
}

func (tokenFile) RequireTransportSecurity() bool { return true }

// dialOptions reads KEMPOOL_CA, and KEMPOOL_CERT with KEMPOOL_CERT_KEY or KEMPOOL_TOKEN_FILE.
// Without the first it chooses plain text, which is for loopback and Unix sockets.
func dialOptions() ([]grpc.DialOption, error) {
	ca := os.Getenv("KEMPOOL_CA")
	if ca == "" {
		return []grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, nil
	}
	authorities, err := os.ReadFile(ca)
	if err != nil {
		return nil, err
	}
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	if !config.RootCAs.AppendCertsFromPEM(authorities) {
		return nil, fmt.Errorf("%s has no certificate", ca)
	}
	if certificate := os.Getenv("KEMPOOL_CERT"); certificate != "" {
		pair, err := tls.LoadX509KeyPair(certificate, os.Getenv("KEMPOOL_CERT_KEY"))
		if err != nil {
			return nil, err
		}
		config.Certificates = []tls.Certificate{pair}
	}
	options := []grpc.DialOption{grpc.WithTransportCredentials(credentials.NewTLS(config))}
	if path := os.Getenv("KEMPOOL_TOKEN_FILE"); path != "" {
		options = append(options, grpc.WithPerRPCCredentials(tokenFile(path)))
	}
	return options, nil
}
