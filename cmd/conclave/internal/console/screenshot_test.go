//go:build screenshots

package console

import (
	"flag"
	"math"
	"net/http"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"

	"github.com/conclave-go/conclave/config"
	"github.com/conclave-go/conclave/discovery"
	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/internal/wakeup"
)

var screenshots = flag.String("screenshots", os.TempDir(), "directory to save pictures of the page in; its console*.png are those in docs")

func (p tab) shoot(name string) {
	picture := check.Must(chromedp.Run(p.ctx, chromedp.CaptureScreenshot()))(p.t)
	check.OK(p.t, os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
}

func TestScreenshots(t *testing.T) {
	url, _ := startEnsemble(t)
	p := start(t, Options{URL: url + "/shop"}).browse()
	p.do(chromedp.EmulateViewport(1360, 800, chromedp.EmulateScale(1.5)))
	p.shop()
	p.mutex("/orders/3456912", "checkout-2:1502")
	p.elect("/leaders/order-numbers", "numbers-primary", "numbers-standby")
	p.queue("/queues/thumbnails", 1260, 90, 0, "photo.jpg", "")
	p.register(
		discovery.Instance{Service: "payments", Address: "192.0.2.21:8443"}, discovery.Instance{Service: "payments", Address: "192.0.2.22:8443"},
		discovery.Instance{Service: "search", Address: "192.0.2.31:9200"}, discovery.Instance{Service: "orders", Address: "192.0.2.13:8080"})
	const limits = "/config/checkout.yaml"
	settings := func(rate string) string {
		return "# Read by every checkout process.\nrate: " + rate + "\ntimeout: 30s\nbanner: \"Free delivery\"\ndb:\n  host: db.example\n  tls: true\n"
	}
	for _, change := range [][2]string{{"100", "First settings"}, {"250", "Raise the rate for the sale"}, {"180", "The database was struggling"}} {
		live := ask[document](p.rig, "config/read", revisionPage{Path: limits})
		p.expect(http.StatusOK, "config/set", draft{Path: limits, Value: text(settings(change[0])), Format: config.YAML, Version: live.Version, Author: "ops", Message: change[1]})
	}
	for _, dir := range []string{"/config", "/leaders", "/orders", "/queues", "/services"} {
		p.click(`[data-path="` + dir + `"] .twist`)
	}
	for tick := range 400 { // a swell of load for the chart
		for range int(60 + 30*math.Sin(float64(tick)/30) + 12*math.Sin(float64(tick)/7)) {
			check.Must(p.other.Get(t.Context(), limits))(t)
		}
		wakeup.Sleep(t.Context(), 100*time.Millisecond)
	}
	p.shoot("console")

	p.visit("node", "/orders/3456890")
	p.sees("#recipe", "holds")
	p.shoot("lock")
	p.visit("node", limits)
	p.write("#text", "rate: 500\rtimeout: 30s")
	p.put(limits, settings("190"))
	p.sees("#conflict", "190")
	p.shoot("conflict")
	p.click("#theirs")
	check.Must(chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: "dark"}},
	}))(t)
	p.visit("config", limits)
	p.click(`[data-number="2"] button`)
	p.click("#text")
	p.do(chromedp.KeyEvent("rate: 9"))
	p.sees("#verdict", "invalid")
	p.shoot("config")
	p.visit("node", "/queues/emails")
	p.sees("#dead", "mailbox")
	p.write("#search", "orders")
	p.sees("#results", "/services/orders")
	p.shoot("queue")
}
