package fleet

import "okenode/probes/instance"

// DiskLossFlag is the consent to lose the data on local disks.
const DiskLossFlag = "allow-local-disk-loss"

const needsConsent = "; copy what you need from them, and give --" + DiskLossFlag

// Billing is what OCI says of a stopped instance of some shape. One that is billed keeps its host, and so its
// local disks. The zero value is "not known", which counts as a risk.
type Billing struct {
	Known, Billed bool
	// Problem is why it is not known, if OCI refused to say.
	Problem string
}

// mayHaveLocalDisks is false only if OCI or the shape table says that there are none, and neither says otherwise.
func mayHaveLocalDisks(i Instance) bool {
	return max(i.LocalDisks, instance.ShapeNamed(i.Shape).Disks) != 0
}

// NeedsBilling reports whether the fate of the instance's local disks depends on its Billing.
func (a Action) NeedsBilling(i Instance) bool {
	staysStopped := a.Power != "" && !a.Returns
	return staysStopped && mayHaveLocalDisks(i)
}

// diskLoss says how the action could lose the instance's local disks, or returns "" if it keeps them.
func (a Action) diskLoss(i Instance, billing Billing) string {
	shape := Clean(i.Shape)
	switch {
	case a.Power == "" || !mayHaveLocalDisks(i):
		return ""
	case i.MaintenanceDue:
		return "maintenance is due, so it may start on another host, where the DATA ON ITS LOCAL DISKS WILL BE LOST"
	case a.Returns || billing.Billed:
		return ""
	case billing.Known:
		return "a stopped " + shape + " gives up its host, so the DATA ON ITS LOCAL DISKS WILL BE LOST"
	case billing.Problem != "":
		shape += " (" + billing.Problem + ")"
	}
	return "OCI does not say whether it keeps the host of a stopped " + shape +
		", so the DATA ON ITS LOCAL DISKS MAY BE LOST"
}
