//go:build !linux && !darwin

package tree

import "io/fs"

func stampOf(fs.FileInfo) stamp { return stamp{} }
