package vsphere

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/multiccm/multiccm/providers/vsphere/internal/vcenter"
)

// The stock CPI knows a fixed list of guests and calls the rest "unknown". That
// is kept, as workloads select on the label, and a pool's old and new Nodes must agree.
var (
	// The submatch of each is the name.
	guestsNamedAsIs = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`(asianux[34]|centos[67]|debian(?:[4-9]|10)|oracleLinux[67]|rhel[3-7]|sles1[0-2]|solaris10)(?:_64)?`,
		`(asianux[57]|rhel(?:[89]|10)|solaris11)_64`,
		`(darwin|fedora|freebsd|mandriva|opensuse|oracleLinux|suse|ubuntu)(?:64)?`,
		`((?:centos|sles)(?:64)?|dos|eComStation2?|mandrake|netware[4-6]|nld9|oes|openServer[56]|os2|rhel2|sjds)`,
		`(solaris[6-9]|vmkernel(?:5|6|65)?|win(?:31|95|98))`,
		`(darwin)(?:1[01](?:_64)?|1[2-6]_64)`,
		`(coreos)64`,
	}, "|") + `)Guest$`)
	guestsNamedInLowerCase = regexp.MustCompile(`^(?:` + strings.Join([]string{
		`(turboLinux|winLonghorn|winNet(?:Datacenter|Enterprise|Standard)|winVista|winXPPro)(?:64)?`,
		`(unixWare7|windowsHyperV|win2000(?:AdvServ|Pro|Serv)|winMe|winNT|winNetBusiness|winNetWeb|winXPHome)`,
	}, "|") + `)Guest$`)
	genericLinuxGuests = regexp.MustCompile(`^(?:genericLinux|other(?:24x|26x|3x)?Linux(?:64)?)Guest$`)
	windowsGuests      = regexp.MustCompile(`^windows([789])(?:_64|(Server)64)?Guest$`)
)

func instanceType(vm *vcenter.VM) string {
	return fmt.Sprintf("vsphere-vm.cpu-%d.mem-%dgb.os-%s", vm.CPUs, vm.MemoryMB/1024, osName(vm.GuestID))
}

func osName(guestID string) string {
	if parts := guestsNamedAsIs.FindStringSubmatch(guestID); parts != nil {
		return strings.Join(parts[1:], "")
	}
	if parts := guestsNamedInLowerCase.FindStringSubmatch(guestID); parts != nil {
		return strings.ToLower(strings.Join(parts[1:], ""))
	}
	if parts := windowsGuests.FindStringSubmatch(guestID); parts != nil {
		// VMware's "Windows 9" is Windows 10.
		return "win" + strings.Replace(parts[1], "9", "10", 1) + strings.ToLower(parts[2])
	}
	if genericLinuxGuests.MatchString(guestID) {
		return "linux"
	}
	switch guestID {
	case "otherGuest", "otherGuest64":
		return "other"
	case "vmwarePhoton64Guest":
		return "photon"
	case "redhatGuest":
		return "rhel"
	}
	return "unknown"
}
