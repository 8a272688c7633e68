#!/bin/bash
# Removes the files that install.sh has listed. It stops nothing, and leaves config, state and data alone.
# Usage, by `make uninstall`: uninstall.sh DESTDIR PREFIX
set -euo pipefail
destdir=$1 to=$1$2
list=$to/libexec/okenode/installed-files

if [ ! -e "$list" ]; then
	if [ -e "$to/bin/okenode" ]; then
		echo "okenode: $to/bin/okenode has no list of installed files, so nothing was removed." >&2
		echo "If a package installed it, use apt or dnf. Otherwise run \`make install\` again, then \`make uninstall\`." >&2
		exit 1
	fi
	echo "okenode: it is not installed under $to" >&2
	exit 0
fi

while IFS= read -r file; do
	rm -f -- "$to/$file"
done <"$list"
rm -- "$list"

# Only okenode's own directories go, and only if empty. The others, such as bin, are shared.
for dir in libexec/okenode lib/systemd/system/okenode.service.wants share/okenode share/doc/okenode; do
	if [ -d "$to/$dir" ]; then
		find "$to/$dir" -depth -type d -empty -delete
	fi
done

# A tree under DESTDIR is not the running system.
if [ -z "$destdir" ] && systemctl is-active --quiet okenode.service 2>/dev/null; then
	echo "okenode: the daemon still runs, and its GPU checks need the programs that were removed." >&2
	echo "Stop it with \`systemctl stop okenode\`, or install okenode again." >&2
fi
enabled=$destdir/etc/systemd/system/multi-user.target.wants/okenode.service
if [ -L "$enabled" ]; then
	echo "okenode: the daemon is still enabled. Unless okenode is also installed elsewhere, remove $enabled." >&2
fi
if [ -e "$destdir/etc/kubernetes/kubelet-config.json" ] && [ ! -e "$destdir/etc/okenode/left.json" ]; then
	echo "okenode: this machine is still a node, and okenode's mounts and drop-ins stay in force." >&2
	echo "After a reboot, something else must make the CDI spec and any MIG layout." >&2
	echo "To take it out of its cluster, install okenode again and run \`okenode leave\`." >&2
fi
