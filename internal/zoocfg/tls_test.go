package zoocfg

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"strings"
	"testing"

	"github.com/youmark/pkcs8"
	"software.sslmate.com/src/go-pkcs12"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/testrig/testcert"
)

const securePort = "dataDir=data\nsecureClientPort=2281\nssl.keyStore.location=keys\nssl.trustStore.location=trust\n"

func TestKeyStores(t *testing.T) {
	authority := testcert.NewAuthority(t)
	own := authority.Issue(t, "server")
	roots := []*x509.Certificate{authority.Certificate}
	key, cert, root := own.KeyPEM(t), own.CertificatePEM(), authority.CertificatePEM()
	encode := func(kind string, der []byte) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
	}
	encrypted := encode("ENCRYPTED PRIVATE KEY", check.Must(pkcs8.MarshalPrivateKey(own.Key, []byte("hunter2"), nil))(t))
	p12 := func(e *pkcs12.Encoder) string {
		return string(check.Must(e.Encode(own.Key, own.Certificate, roots, "hunter2"))(t))
	}
	trustP12 := string(check.Must(pkcs12.Modern.EncodeTrustStore(roots, "hunter2"))(t))
	windows := func(text string) string { return "\ufeff" + strings.ReplaceAll(text, "\n", "\r\n") }

	for name, c := range map[string]struct{ keys, trust, config, refusal string }{
		"PEM":                  {keys: key + cert + root, trust: root},
		"PEM, root first":      {keys: root + cert + "a note\n" + key, trust: root},
		"PEM from Windows":     {keys: windows(key + cert + root), trust: windows(root)},
		"PEM, SEC 1":           {keys: encode("EC PRIVATE KEY", check.Must(x509.MarshalECPrivateKey(own.Key))(t)) + cert + root, trust: root},
		"PEM, encrypted":       {keys: encrypted + cert + root, trust: root},
		"PKCS#12":              {keys: p12(pkcs12.Modern), trust: trustP12},
		"PKCS#12 of Java 8":    {keys: p12(pkcs12.LegacyRC2), trust: trustP12, config: "ssl.keyStore.type=JKS"},
		"one file for both":    {keys: p12(pkcs12.Modern), trust: p12(pkcs12.Modern)},
		"wrong password":       {keys: p12(pkcs12.Modern), trust: root, config: "ssl.keyStore.password=hunter22", refusal: "the password is wrong"},
		"wrong PEM password":   {keys: encrypted + cert, trust: root, config: "ssl.keyStore.password=hunter22", refusal: "password"},
		"no password":          {keys: encrypted + cert, trust: root, config: "ssl.keyStore.password=", refusal: "needs a password"},
		"no key":               {keys: cert, trust: root, refusal: "no private key"},
		"another's key":        {keys: key + root, trust: root, refusal: "no certificate for its private key"},
		"nothing to trust":     {keys: key + cert, trust: key, refusal: "trust: it has no certificate"},
		"JKS":                  {keys: "\xfe\xed\xfe\xed\x00\x00\x00\x02", trust: root, refusal: "keytool -importkeystore"},
		"not a store":          {keys: "hello", trust: root, refusal: "it is not PEM"},
		"revocation":           {keys: key + cert, trust: root, config: "ssl.crl=true", refusal: "ssl.crl: cannot be honoured"},
		"unknown key":          {keys: key + cert, trust: root, config: "ssl.context.supplier.class=a.B", refusal: "ssl.context.supplier.class: is not"},
		"bad clientAuth":       {keys: key + cert, trust: root, config: "ssl.clientAuth=required", refusal: "not one of need, want, none"},
		"only old protocols":   {keys: key + cert, trust: root, config: "ssl.enabledProtocols=TLSv1.1", refusal: "ssl.enabledProtocols: "},
		"part of 1.3's suites": {keys: key + cert, trust: root, config: "ssl.ciphersuites=TLS_AES_256_GCM_SHA384", refusal: "leaves nothing"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			got, err := loadIn(t, securePort+"ssl.keyStore.password=hunter2\nssl.trustStore.passwordPath=password\n"+c.config,
				files{"keys": c.keys, "trust": c.trust, "password": "hunter2\n"})
			if c.refusal != "" {
				refused(t, err, c.refusal)
				return
			}
			check.OK(t, err)
			config := got.Server.TLS
			same(t, config.Certificates[0].Certificate, [][]byte{own.Certificate.Raw, authority.Certificate.Raw})
			same(t, own.Key.Equal(config.Certificates[0].PrivateKey), true)
			same(t, config.ClientAuth, tls.RequireAndVerifyClientCert)
			check.Must(authority.Issue(t, "client").Certificate.Verify(x509.VerifyOptions{Roots: config.ClientCAs}))(t)
		})
	}
}

func TestProtocolsAreNeverWiderThanListed(t *testing.T) {
	own := testcert.NewAuthority(t)
	const v12, v13 = tls.VersionTLS12, tls.VersionTLS13
	for config, want := range map[string][]uint16{
		"":                                     {v12, v13},
		"ssl.protocol=TLSv1.3":                 {v13, v13},
		"ssl.enabledProtocols=TLSv1.1,TLSv1.2": {v12, v12},
		"ssl.ciphersuites=TLS_AES_128_GCM_SHA256,TLS_AES_256_GCM_SHA384,TLS_CHACHA20_POLY1305_SHA256": {v13, v13},
		"ssl.ciphersuites=TLS_AES_256_GCM_SHA384,TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384":               {v12, v12, tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384},
	} {
		t.Chdir(t.TempDir())
		got := check.Must(loadIn(t, securePort+config, files{"keys": own.KeyPEM(t) + own.CertificatePEM(), "trust": own.CertificatePEM()}))(t).Server.TLS
		same(t, append([]uint16{got.MinVersion, got.MaxVersion}, got.CipherSuites...), want)
	}
}
