// Package testcert issues certificates for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"

	"github.com/conclave-go/conclave/internal/check"
)

// An Identity is a certificate for 127.0.0.1, good for either end of a connection, and its key.
type Identity struct {
	Certificate *x509.Certificate
	Key         *ecdsa.PrivateKey
}

// NewAuthority returns an identity that signs itself.
func NewAuthority(t testing.TB) *Identity { return issue(t, "authority", nil) }

// Issue returns an identity whose subject is CN=name.
func (id *Identity) Issue(t testing.TB, name string) *Identity { return issue(t, name, id) }

func issue(t testing.TB, name string, signer *Identity) *Identity {
	id := &Identity{Key: check.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t), Certificate: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(24 * time.Hour),
		IsCA: signer == nil, BasicConstraintsValid: true,
	}}
	if signer == nil {
		signer = id
	}
	der := check.Must(x509.CreateCertificate(rand.Reader, id.Certificate, signer.Certificate, id.Key.Public(), signer.Key))(t)
	id.Certificate = check.Must(x509.ParseCertificate(der))(t)
	return id
}

// CertificatePEM encodes the certificate.
func (id *Identity) CertificatePEM() string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: id.Certificate.Raw}))
}

// KeyPEM encodes the key as PKCS#8.
func (id *Identity) KeyPEM(t testing.TB) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: check.Must(x509.MarshalPKCS8PrivateKey(id.Key))(t)}))
}

// Client returns the settings of a client that trusts this identity, and shows the others.
func (id *Identity) Client(shows ...*Identity) *tls.Config {
	config := &tls.Config{RootCAs: x509.NewCertPool()}
	config.RootCAs.AddCert(id.Certificate)
	for _, shown := range shows {
		config.Certificates = append(config.Certificates, tls.Certificate{Certificate: [][]byte{shown.Certificate.Raw}, PrivateKey: shown.Key})
	}
	return config
}
