package tree

import "strings"

// Limits on the path of a new node. They are part of what a version 1 entry means.
const (
	MaxPathLength = 8192 // bytes
	MaxPathDepth  = 256  // names
)

// The nodes that every tree has.
const (
	systemPath = "/zookeeper"
	quotaPath  = "/zookeeper/quota"
	// ConfigPath is the node that lists an ensemble's members.
	ConfigPath = "/zookeeper/config"
)

func isSystemPath(path string) bool {
	return path == "/" || path == systemPath || path == quotaPath || path == ConfigPath
}

// ValidPath reports whether a node may have this path.
func ValidPath(path string) bool {
	if path == "/" {
		return true
	}
	if path == "" || path[0] != '/' || len(path) > MaxPathLength {
		return false
	}
	depth := 0
	for name := range strings.SplitSeq(path[1:], "/") {
		if depth++; depth > MaxPathDepth || !validName(name) {
			return false
		}
	}
	return true
}

func validName(name string) bool {
	for _, r := range name {
		// ZooKeeper tests UTF-16 units, so it refuses all that needs a surrogate.
		// Broken UTF-8 reads as U+FFFD.
		if r < 0x20 || r == '/' || r >= 0x7f && (r <= 0x9f || r >= 0xd800 && r <= 0xf8ff || r >= 0xfff0) {
			return false
		}
	}
	return name != "" && name != "." && name != ".."
}

// split cuts a path at its last slash, and fails if it has none or holds a NUL.
func split(path string) (parent, name string, ok bool) {
	i := strings.LastIndexByte(path, '/')
	if i < 0 || strings.IndexByte(path, 0) >= 0 {
		return "", "", false
	}
	if i == 0 {
		return "/", path[1:], true
	}
	return path[:i], path[i+1:], true
}

// cutName takes the first name off a path that begins with a slash.
func cutName(path string) (name, rest string) {
	if i := strings.IndexByte(path[1:], '/'); i >= 0 {
		return path[1 : i+1], path[i+1:]
	}
	return path[1:], ""
}
