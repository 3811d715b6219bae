package manager

import "testing"

func TestAnAccountStaysProvenOnlyWhileTheFilesAndTheEnvironmentAreTheSame(t *testing.T) {
	start := func(file string) *accountProof {
		t.Helper()
		proof, err := newAccountProof("sky", []byte(file))
		if err != nil {
			t.Fatal(err)
		}
		return proof
	}
	lease := map[string]string{}
	t.Setenv("SKY_TOKEN", "right")
	first := start("a")
	first.publish(lease)
	if !first.lacking(lease) {
		t.Error("it is proven before any machine was found")
	}
	first.machineFound()
	first.publish(lease)

	t.Setenv("HOSTNAME", "another-pod")
	t.Setenv("WEB_SERVICE_HOST", "10.96.0.7")
	if first.lacking(nil) || start("a").lacking(lease) {
		t.Error("the proof does not outlast a restart")
	}
	if !start("b").lacking(lease) {
		t.Error("the proof outlasts a change of the file")
	}
	t.Setenv("SKY_TOKEN", "wrong")
	if !start("a").lacking(lease) {
		t.Error("the proof outlasts a change of the credentials")
	}
}
