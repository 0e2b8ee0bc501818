// Package testcert makes certificates for tests.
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

// A Certificate serves both ends of a connection, and is its own authority.
type Certificate struct {
	CertPEM, KeyPEM []byte
	Chain           []tls.Certificate
	Pool            *x509.CertPool
}

// New returns a certificate for 127.0.0.1 and the names. It is also valid on
// the clock of testing/synctest, which starts in 2000.
func New(t testing.TB, names ...string) Certificate {
	t.Helper()
	key := check.Must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "nobody"}, DNSNames: names, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(1, 0, 0),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	certDER := check.Must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)
	c := Certificate{
		CertPEM: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}),
		KeyPEM:  pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: check.Must(x509.MarshalPKCS8PrivateKey(key))(t)}),
		Pool:    x509.NewCertPool(),
	}
	c.Chain = []tls.Certificate{check.Must(tls.X509KeyPair(c.CertPEM, c.KeyPEM))(t)}
	c.Pool.AppendCertsFromPEM(c.CertPEM)
	return c
}
