package sandbox

import (
	"fmt"
	"strings"
)

const seatbeltBase = `(version 1)
(deny default)
(allow process-fork process-exec sysctl-read pseudo-tty file-read-metadata ipc-posix-sem ipc-posix-shm)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo") (global-name "com.apple.bsd.dirhelper"))
(allow file-read* (literal "/"))
(allow file-read* file-write* file-ioctl (literal "/dev/null") (literal "/dev/zero") (literal "/dev/random")
  (literal "/dev/urandom") (literal "/dev/ptmx") (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(allow network-bind network-inbound (local ip "localhost:*"))
(allow network-outbound (remote ip "localhost:*"))
`

const seatbeltNetwork = `(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
`

// seatbelt returns the arguments of sandbox-exec. In its profile the last rule
// that matches decides. Paths go in as parameters, so none can change a rule.
func (s *Sandbox) seatbelt(p Plan, self string) []string {
	var args []string
	var profile strings.Builder
	add := func(action, path string) {
		name := fmt.Sprintf("P%d", len(args)/2)
		args = append(args, "-D", name+"="+path)
		fmt.Fprintf(&profile, "(%s (subpath (param %q)))\n", action, name)
	}
	profile.WriteString(seatbeltBase)
	if p.Network {
		profile.WriteString(seatbeltNetwork)
	}
	for _, r := range s.view {
		if r.open {
			add("allow file-read* file-map-executable", r.path)
		} else {
			add("deny file-read-data", r.path)
		}
	}
	add("allow file-map-executable", self)
	for _, m := range p.Mounts {
		add("allow file-read* file-map-executable", m.Path)
		if m.Writable {
			add("allow file-write* network-bind network-outbound", m.Path)
		}
		fmt.Fprintf(&profile, "(allow file-write-data (require-all (vnode-type FIFO) (subpath (param \"P%d\"))))\n", len(args)/2-1)
		for _, path := range resolve(m.Hide) {
			add("deny file-read-data", path)
		}
	}
	return append(args, "-p", profile.String())
}
