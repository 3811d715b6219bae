package redfishdouble

import (
	"encoding/json"
	"maps"
	"net/http"
	"slices"
)

// resetTypes are the values of ResetType that the systems allow, with the state that each leads to.
var resetTypes = map[string]PowerState{"On": On, "ForceOff": Off, "GracefulShutdown": Off, "Pause": Paused, "Resume": On}

type link struct {
	Path string `json:"@odata.id"`
}

// resource has the properties that every schema requires. A collection has no Id.
type resource struct {
	Path string `json:"@odata.id"`
	Type string `json:"@odata.type"`
	ID   string `json:"Id,omitempty"`
	Name string
}

type collection struct {
	resource
	Count   int `json:"Members@odata.count"`
	Members []link
}

type root struct {
	resource
	RedfishVersion string
	Systems        link
	Links          struct{ Sessions link }
}

func serviceRoot() root {
	r := root{
		resource:       resource{Path: "/redfish/v1/", Type: "#ServiceRoot.v1_15_0.ServiceRoot", ID: "RootService", Name: "Root Service"},
		RedfishVersion: "1.15.0",
		Systems:        link{systemsPath},
	}
	r.Links.Sessions.Path = "/redfish/v1/SessionService/Sessions"
	return r
}

type computerSystem struct {
	resource
	SystemType string
	UUID       string
	PowerState *PowerState
	Actions    map[string]action
}

type action struct {
	Target     string   `json:"target"`
	ResetTypes []string `json:"ResetType@Redfish.AllowableValues"`
}

func (s *System) resource() computerSystem {
	system := computerSystem{
		resource:   resource{Path: s.Path(), Type: "#ComputerSystem.v1_20_0.ComputerSystem", ID: s.ID, Name: "System"},
		SystemType: "Physical",
		UUID:       s.UUID,
		Actions: map[string]action{
			"#ComputerSystem.Reset": {Target: s.Path() + "/Actions/ComputerSystem.Reset", ResetTypes: slices.Sorted(maps.Keys(resetTypes))},
		},
	}
	if s.power != "" {
		system.PowerState = new(s.power)
	}
	return system
}

func reply[T root | collection | computerSystem | failure](w http.ResponseWriter, status int, body T) {
	w.Header().Set("Content-Type", "application/json;charset=utf-8")
	w.Header().Set("OData-Version", "4.0")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) // The client may have left.
}

type failure struct {
	Error struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	} `json:"error"`
}

// refuse answers with a message of the Base registry.
func refuse(w http.ResponseWriter, status int, message string) {
	var f failure
	f.Error.Code = "Base.1.16." + message
	f.Error.Message = http.StatusText(status)
	reply(w, status, f)
}
