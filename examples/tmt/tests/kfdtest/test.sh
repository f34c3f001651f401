#!/bin/bash
# Runs each of KFD_TESTS on the container's GPU. A missing GPU or a skipped test is a failure.
# shellcheck disable=SC1091,SC2154  # beakerlib, which sets rlRun_LOG, is only in the guest
. /usr/share/beakerlib/beakerlib.sh || exit 1

rlJournalStart
  rlPhaseStartTest "The slot"
    # tmt starts tests with podman exec, which passes none of gpuslot's variables.
    rlRun ". /dev/gpuslot.env" || rlDie "this container has no slot"
    rlLog "slot $GPUSLOT_SLOT at $GPUSLOT_PCI"
    # kfdtest ignores ROCR_VISIBLE_DEVICES and takes the first GPU in reach, so there must be no other.
    rlRun -s "env -u ROCR_VISIBLE_DEVICES rocminfo"
    rlAssertEquals "ROCm reaches one GPU" "$(grep -c 'Device Type: *GPU' "$rlRun_LOG")" 1 || rlDie "not on one GPU"
  rlPhaseEnd

  # Not through run_kfdtest.sh, which exits with 0 after a failure.
  for name in ${KFD_TESTS:?}; do
    rlPhaseStartTest "$name"
      rlRun -s "kfdtest --gtest_filter='$name'"
      # kfdtest also exits with 0 when nothing matches, and counts a skipped test as passed.
      rlAssertGrep '^\[  PASSED  \] [1-9]' "$rlRun_LOG"
      rlAssertNotGrep 'skip' "$rlRun_LOG" -i
    rlPhaseEnd
  done
rlJournalEnd
