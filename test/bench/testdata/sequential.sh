# The least that makes the guest a GPU node, in sequence and with no check: what okenode is timed against.
# Usage: sequential.sh REPOSITORY VERSION ENDPOINT CA
set -e
mdadm --create /dev/md0 --run --level=0 --chunk=256K --raid-devices=4 /dev/nvme?n1
mkfs.xfs -qK -L nvme /dev/md0

mkdir -p /mnt/nvme /var/lib/kubelet /var/log/pods /etc/crio/crio.conf.d
mount -t xfs -o noatime /dev/md0 /mnt/nvme
cp -a /var/lib/containers /var/lib/kubelet /var/log/pods /mnt/nvme
echo 'LABEL=nvme /mnt/nvme xfs noatime,nofail' >>/etc/fstab
for dir in /var/lib/containers /var/lib/kubelet /var/log/pods; do
	mount --bind "/mnt/nvme/${dir##*/}" $dir
	echo "/mnt/nvme/${dir##*/} $dir none bind,nofail" >>/etc/fstab
done

# It takes the retired source's place, which spares an rm.
echo "deb [trusted=yes] $1 stable main" >/etc/apt/sources.list.d/archive_uri-https_objectstorage_hpc_limited_availability_oke_node_repo-jammy.list
apt-get -qq update -o Acquire::Languages=none

# Written first, so that CRI-O starts during the install and needs no restart.
printf '[crio.runtime]\ndefault_ulimits = ["memlock=-1:-1"]\n' >/etc/crio/crio.conf.d/50-gpu.conf
DEBIAN_FRONTEND=noninteractive apt-get -qq install -o Dpkg::Use-Pty=0 "oci-oke-node-all-$2"

oke bootstrap --apiserver-host "$3" --ca "$4" --kubelet-extra-args '--node-labels=example.com/pool=gpu --register-with-taints=nvidia.com/gpu=present:NoSchedule'
