// Package zab is the replication protocol.
package zab

type position int64
