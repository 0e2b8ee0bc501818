package console

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"sync"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/conclave-go/conclave/internal/check"
	"github.com/conclave-go/conclave/test/testenv"
)

// browser is one Chromium for all the tests, which can reach only loopback.
var browser struct {
	once sync.Once
	ctx  context.Context
	err  error
	stop context.CancelFunc
}

func stopBrowser() {
	if browser.stop != nil {
		_ = chromedp.Cancel(browser.ctx)
		browser.stop()
	}
}

// A tab shows a rig's console. It fails the test on an exception, or a breach of the content policy.
type tab struct {
	rig
	ctx context.Context
}

func (r rig) browse() tab {
	program := testenv.Program(r.t, "chromium", "chromium")
	browser.once.Do(func() {
		browser.ctx, browser.stop = chromedp.NewContext(context.Background(), chromedp.WithAllocatorOptions(
			chromiumAt(program), chromedp.NoSandbox, chromedp.DisableGPU,
			chromedp.Flag("no-proxy-server", true), chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")))
		browser.err = chromedp.Do(browser.ctx)
	})
	check.OK(r.t, browser.err)
	ctx, closeTab := chromedp.NewContext(browser.ctx, chromedp.WithNewWindow(true))
	messages := chromedp.Console(ctx)
	var listening sync.WaitGroup
	listening.Go(func() {
		for m, err := range messages {
			if err != nil {
				return
			} else if m.IsException() || m.Source == "security" {
				r.t.Error("the page said:", m)
			}
		}
	})
	r.t.Cleanup(func() {
		closeTab()
		listening.Wait()
	})
	p := tab{r, ctx}
	p.do(chromedp.EmulateViewport(1360, 860), chromedp.Navigate(r.URL()))
	p.until("document.querySelector('#app > *')")
	return p
}

func (p tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, time.Minute)
	defer cancel()
	if err := chromedp.Do(ctx, steps...); err != nil {
		p.t.Fatalf("%v; the page shows:\n%s", err, p.eval("document.body.innerText"))
	}
}

// eval formats an expression with its arguments as JavaScript strings.
func (p tab) eval(format string, args ...string) string {
	p.t.Helper()
	quoted := make([]any, len(args))
	for i, arg := range args {
		quoted[i] = check.Must(json.Marshal(arg))(p.t)
	}
	return check.Must(chromedp.Run(p.ctx, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, quoted...)+")")))(p.t)
}

func (p tab) until(format string, args ...string) {
	p.t.Helper()
	poll := time.NewTicker(25 * time.Millisecond)
	defer poll.Stop()
	for began := time.Now(); p.eval("Boolean("+format+")", args...) != "true"; <-poll.C {
		if time.Since(began) > time.Minute {
			p.t.Fatalf("waited for %s with %q; the page shows:\n%s", format, args, p.eval("document.body.innerText"))
		}
	}
}

func (p tab) sees(selector string, texts ...string) {
	p.t.Helper()
	for _, text := range texts {
		p.until("document.querySelector(%s)?.textContent.includes(%s)", selector, text)
	}
}

func (p tab) lacks(selector string) {
	p.t.Helper()
	p.until("!document.querySelector(%s)", selector)
}

func (p tab) holds(text string) {
	p.t.Helper()
	p.until("document.querySelector('#text')?.value === %s", text)
}

func (p tab) click(selector string) {
	p.t.Helper()
	p.until("document.querySelector(%s)?.matches(':not(:disabled)')", selector)
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

// confirm presses a button that asks first, requires texts of the question, and says yes.
func (p tab) confirm(selector string, texts ...string) {
	p.t.Helper()
	p.click(selector)
	p.sees("dialog[open]", texts...)
	p.click("#confirm")
	p.lacks("dialog[open]")
}

// calling selects the button for a call.
func calling(name string) string { return `[data-call="` + name + `"]` }

// write replaces a field's text by typing.
func (p tab) write(selector, text string) {
	p.t.Helper()
	p.click(selector)
	p.eval("document.querySelector(%s).select()", selector)
	p.do(chromedp.KeyEvent(text))
}

func (p tab) visit(view, path string) {
	p.t.Helper()
	p.eval("location.hash = %s", url.Values{"view": {view}, "path": {path}}.Encode())
}
