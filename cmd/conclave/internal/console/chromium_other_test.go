//go:build !linux

package console

import "github.com/chromedp/chromedp"

func chromiumAt(program string) chromedp.ExecAllocatorOption { return chromedp.ExecPath(program) }
