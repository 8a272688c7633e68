package main

import (
	"context"
	"slices"

	"github.com/oracle/oci-go-sdk/v65/common"
	"github.com/oracle/oci-go-sdk/v65/core"

	"okenode/probes/oci"
	"okenode/probes/oci/sdk"
)

// endedStates are listed, and not the open ones, because Oracle's documents name open states that the SDK lacks.
var endedStates = []string{"SUCCEEDED", "FAILED", "CANCELED"}

type eventPage = []core.InstanceMaintenanceEventSummary

// listMaintenance returns the instance's events that have not ended.
func listMaintenance(ctx context.Context, id sdk.Identity, compartment, instance string) ([]oci.Event, error) {
	client, err := core.NewComputeClientWithConfigurationProvider(id.ConfigurationProvider)
	if err != nil {
		return nil, err
	}
	sdk.Tune(&client.BaseClient)
	need := sdk.Need{
		To:     "list the instance's maintenance",
		Policy: "inspect instance-maintenance-events in compartment id " + compartment,
	}
	listPage := func(ctx context.Context, retry common.RequestMetadata, page *string) (eventPage, *string, error) {
		got, err := client.ListInstanceMaintenanceEvents(ctx, core.ListInstanceMaintenanceEventsRequest{
			CompartmentId: &compartment, InstanceId: &instance, Page: page, RequestMetadata: retry,
		})
		return got.Items, got.OpcNextPage, err
	}
	all, err := sdk.List(ctx, id, need, listPage)
	if err != nil {
		return nil, err
	}
	var events []oci.Event
	for _, e := range all {
		if slices.Contains(endedStates, string(e.LifecycleState)) {
			continue
		}
		events = append(events, oci.Event{
			State:         string(e.LifecycleState),
			Action:        string(e.InstanceAction),
			Reason:        string(e.MaintenanceReason),
			Start:         sdk.Value(e.TimeWindowStart).Time,
			CanReschedule: sdk.Value(e.CanReschedule),
		})
	}
	return events, nil
}
