// Package providers is the contract between multiccm and a cloud.
//
// A backend only reports the state of machines. Who owns a Node, and
// whether it may be deleted, is decided by the controllers, so that every cloud
// gets the same safety rules. The package providertest checks a backend against
// this contract.
package providers
