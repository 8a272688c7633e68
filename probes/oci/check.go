package oci

import (
	"context"
	"math/rand/v2"
	"time"

	"okenode/probes/check"
	"okenode/probes/host"
	"okenode/probes/instance"
	"okenode/probes/result"
)

// MaintenanceCheck declares oci.maintenance. proxy is the child's environment for a proxy.
func MaintenanceCheck(h *host.Host, inst instance.Instance, proxy []string) check.Standalone {
	api := &API{Host: h, Proxy: proxy}
	return check.Standalone{
		Name:    "oci.maintenance",
		Summary: "Oracle has scheduled no maintenance for the instance, as OCI's API says every 30 to 60 minutes.",
		Reasons: []result.Reason{
			ReasonMaintenanceScheduled, ReasonMaintenanceUnderWay,
			ReasonOCINotAuthorized, ReasonOCIRefused, ReasonOCIUnavailable, ReasonNotOCI,
		},
		Schedule: check.Schedule{
			// This subject is no part of any condition or cordon, so that no outage of OCI's reaches a node.
			Subject: "cluster",
			// The random part spreads a fleet's calls.
			Interval:   30*time.Minute + rand.N(30*time.Minute),
			Background: true,
		},
		Run: func(ctx context.Context, _ *host.Host) result.Finding { return api.Maintenance(ctx, inst) },
	}
}
