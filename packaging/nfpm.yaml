name: okenode
arch: ${ARCH}
version: ${VERSION}
version_schema: none
section: admin
maintainer: The okenode authors
license: Apache-2.0
description: |-
  Joins an Oracle Cloud GPU machine to an OKE cluster
  Prepares the machine, runs oke bootstrap, and reports GPU and RDMA health on
  the Node. It changes nothing until /etc/okenode/config.yaml exists.
# Not dependencies, so that dpkg alone can install okenode while apt's sources are still broken.
recommends: [mdadm, xfsprogs]
contents:
  - {src: bin/okenode, dst: /usr/bin/okenode}
  - {src: bin/okenode-nvml, dst: /usr/libexec/okenode/okenode-nvml}
  - {src: bin/okenode-oci, dst: /usr/libexec/okenode/okenode-oci}
  - {src: systemd/okenode.service, dst: /usr/lib/systemd/system/okenode.service, file_info: {mode: 0644}}
  - {src: systemd/okenode-gate.service, dst: /usr/lib/systemd/system/okenode-gate.service, file_info: {mode: 0644}}
  # A link, unlike a line in okenode.service, needs no reload of systemd on a busy node.
  - {src: ../okenode-gate.service, dst: /usr/lib/systemd/system/okenode.service.wants/okenode-gate.service, type: symlink}
  - {src: LICENSE, dst: /usr/share/doc/okenode/copyright, file_info: {mode: 0644}}
  - {dst: /etc/okenode, type: dir, file_info: {mode: 0755}}
scripts:
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
