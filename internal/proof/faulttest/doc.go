// Package faulttest makes real disk faults for tests and benchmarks, on Linux.
// Tests that use it carry the build tag "faults".
//
// Each fault acts on a mount that the test made in a temporary folder. A test
// fails if the machine cannot make that mount: asking for the tag is asking for
// the fault. Every mount has a keeper, a second process that thaws and unmounts
// it when the test ends, even if the test binary is killed.
//
//	Fault                    How
//	out of bytes or inodes   Tmpfs, then Fill or FillInodes
//	read-only                Mount.ReadOnly, or Ext4Mount.Abort with files open
//	unmounted                Mount.Unmount
//	dead disk                Ext4Mount.Shutdown, until Repair
//	a failed sync            Thin, then Exhaust
//	power cut                Ext4Mount.AfterPowerCut
//	hung disk                Ext4Mount.Freeze
//	EIO, ESTALE, EDQUOT      FUSEMount.Fail and FailOnce
//	slow disk                FUSEMount.Delay
//	NFS leftovers            FUSEMount.SillyRename
package faulttest
