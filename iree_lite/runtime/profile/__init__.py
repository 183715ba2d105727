"""iree-lite-run --profile: where the time goes, by dispatch, by loop nest and by the ops inside a nest."""

from iree_lite.runtime.profile.recorder import Recorder as Recorder
