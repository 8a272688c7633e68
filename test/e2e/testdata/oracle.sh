# A stand-in for Oracle's boot script: it joins the machine without okenode, on scratch.sh's ext4 array.
# Usage: oracle.sh REPOSITORY VERSION ENDPOINT CA
set -e
for dir in /var/lib/containers /var/lib/kubelet /var/log/pods; do
	mkdir -p $dir
	cp -a $dir /mnt/nvme
	unit=$(systemd-escape --path --suffix mount $dir)
	printf '[Mount]\nWhat=/mnt/nvme/%s\nWhere=%s\nType=none\nOptions=bind\n[Install]\nWantedBy=multi-user.target\n' "${dir##*/}" $dir >"/etc/systemd/system/$unit"
	units="$units $unit"
done
systemctl enable --now $units
rm /etc/apt/sources.list.d/archive_uri*
echo "deb [trusted=yes] $1 stable main" >/etc/apt/sources.list.d/oke-node-client.list
mkdir -p /etc/oke /etc/kubernetes
echo "$3" >/etc/oke/oke-apiserver
echo "$4" | base64 -d >/etc/kubernetes/ca.crt
apt-get -qq update
apt-get -qq install "oci-oke-node-all-$2"
oke bootstrap
