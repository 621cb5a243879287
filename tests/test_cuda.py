import pytest
import torch
from polars.testing import assert_frame_equal
from samples import ring, vectors

from recpfn import RecPFN
from recpfn.pretrain.recipe import recipe_from
from recpfn.pretrain.run import pretrain

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
TIED = {
    "extends": "tiny",
    "network": {"norms": "branch", "reduce": True, "start_token": True},
    "stages": [{"slots": 8, "selected": True, "worlds": 2, "examples": 8, "distractors": 5}],
}

ON_DEVICE = {"extends": "tiny", "defaults": {"on_device": True}, "stages": [{}, {"worlds": 3, "optimiser": "muon"}]}


def test_the_transformer_gives_the_cpus_lists(tmp_path):
    on_gpu = RecPFN("transformer", device="cuda").fit(ring(), embeddings=vectors())
    on_gpu.save(tmp_path)
    assert on_gpu.snapshot.scorer.table.is_cuda
    assert_frame_equal(on_gpu.recommend(k=3), RecPFN.load(tmp_path, device="cpu").recommend(k=3), abs_tol=1e-4)


@pytest.mark.parametrize("values", [{"extends": "tiny"}, {"extends": "tiny-evidence"}, TIED, ON_DEVICE], ids=range(4))
def test_a_run_resumes_on_the_gpu_and_its_checkpoint_answers_on_the_cpu(tmp_path, values):
    def stop(record):
        raise KeyboardInterrupt

    recipe, epochs = recipe_from(values, "a test"), []
    with pytest.raises(KeyboardInterrupt):
        pretrain(recipe, tmp_path, device="cuda", on_epoch=stop)
    pretrain(recipe, tmp_path, device="cuda", on_epoch=epochs.append)
    assert len(epochs) == sum(stage.epochs for stage in recipe.stages) - 1
    width = getattr(recipe.network, "embedding_width", 5)
    found = RecPFN(tmp_path, device="cpu").fit(ring(), embeddings=vectors(width=width)).recommend(["u0"])
    assert found["source"].to_list() == ["model"] * 10
