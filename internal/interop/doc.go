// Package interop has only tests. They show that the recipes share locks and
// elections with other libraries, and that a program links only what it uses.
package interop
