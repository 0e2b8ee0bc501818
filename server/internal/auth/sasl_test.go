package auth

import (
	"crypto/md5"
	"net/netip"
	"testing"
)

// The exchange in section 4 of RFC 2831.
func TestProofsMatchTheRFC(t *testing.T) {
	r, ok := parseDirectives(`charset=utf-8,username="chris",realm="elwood.innosoft.com", nonce="OA6MG9tEQGm2hh",` +
		`nc=00000001,cnonce="OA6MHXh6VqTrRk",digest-uri="imap/elwood.innosoft.com",qop=auth`)
	secret := md5.Sum([]byte("chris:elwood.innosoft.com:secret"))
	if got := proof(secret, r, "AUTHENTICATE"); !ok || got != "d388dad90d4bbd760a152321f2143af7" {
		t.Errorf("the response is %s", got)
	}
	if got := proof(secret, r, ""); got != "ea40f60335c427b5527b84dbabcdfffd" {
		t.Errorf("the answer is %s", got)
	}
}

func respond(l *Login, secret, extra string) []byte {
	text := `username="zoë",realm="zk-sasl-md5",nonce="` + l.nonce + `",nc=00000001,cnonce="c\"",digest-uri="` + saslURI + `"` + extra
	r, _ := parseDirectives(text)
	return []byte(text + ",response=" + proof(md5.Sum([]byte(secret)), r, "AUTHENTICATE"))
}

func challenged(t testing.TB) *Login {
	policy := Policy{SASLUsers: map[string]string{"zoë": "pw"}}
	l := policy.NewLogin(netip.Addr{})
	if _, err := l.SASL(nil); err != nil {
		t.Fatal(err)
	}
	return &l
}

func TestSASLResponses(t *testing.T) {
	for name, c := range map[string]struct {
		secret, extra string
		accepted      bool
	}{
		"UTF-8":           {"zoë:zk-sasl-md5:pw", "", true},
		"Latin-1":         {"zo\xeb:zk-sasl-md5:pw", `,authzid="zoë"`, true},
		"wrong password":  {"zoë:zk-sasl-md5:px", "", false},
		"as another user": {"zoë:zk-sasl-md5:pw", `,authzid="root"`, false},
		"encryption":      {"zoë:zk-sasl-md5:pw", ",qop=auth-conf", false},
		"repeated key":    {"zoë:zk-sasl-md5:pw", `,username="root"`, false},
	} {
		l := challenged(t)
		response := respond(l, c.secret, c.extra)
		if _, err := l.SASL(response); (err == nil) != c.accepted || l.Has("sasl") != c.accepted {
			t.Errorf("%s: got %v, with identities %v", name, err, l.Identities)
		}
		if _, err := challenged(t).SASL(response); err == nil {
			t.Errorf("%s: the response also worked on another connection", name)
		}
	}
}

func FuzzSASL(f *testing.F) {
	f.Add(respond(challenged(f), "zoë:zk-sasl-md5:guess", `,authzid="zoë"`))
	f.Fuzz(func(t *testing.T, token []byte) {
		l := challenged(t)
		if _, err := l.SASL(token); err == nil || len(l.Identities) > 0 {
			t.Fatal("logged in without the nonce or the password")
		}
	})
}
