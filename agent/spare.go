package agent

import (
	"okenode/bootstrap/step"
	"okenode/probes/cluster"
	"okenode/probes/disk"
)

// keepSpare copies kubelet's credential to the boot volume, where it would lie had okenode not moved it to the array.
func (d *Daemon) keepSpare(pem string) {
	h := d.Machine.Host
	if old, _ := h.Read(cluster.SparePath); string(old) == pem || !h.Exists(disk.RecordFile.Path) {
		return
	}
	if err := d.Machine.Write(step.File{Path: cluster.SparePath, Content: pem, Secret: true}); err != nil {
		d.Log.Warn("after a restart without the array, the Node cannot be told of it: " + err.Error())
	}
}
