"""The language models: their loss, their decoding, and the adapters that they export."""

import json

import peft
import pytest
import torch
import torch.nn.functional as F
import transformers

import fedcore
from fedcore import UserError
from fedcore.core.language import PADDING, problems_in, source_of
from fedcore.core.trainer import Prompt
from fedcore.data.store import Store
from fedcore.models.causal_lm import PretrainedTokenizer
from fedcore.runs.export import export_model
from fedcore.runs.resolve import resolve
from gpu_check.stand_ins import write_causal_model
from tests.helpers import chains, played, start
from tests.simulation.test_resume import assert_resumes_exactly

FAMILIES = ("llama", "gpt2")  # GPT-2 has absolute positions, and stores its matrices transposed
QUESTIONS = ["5 /3 *2 ?", "1 +1 +2 -3 *4 ?", "6 *3 /2 +1 ?", "0 -1 -2 ?"]


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    for family in FAMILIES:
        write_causal_model(root / family, family)
    return {family: str(root / family) for family in FAMILIES}


@pytest.fixture(params=["learned", "relative", *FAMILIES])
def any_model(request, folders):
    if request.param in FAMILIES:
        return pretrained(folders[request.param])
    return chains(model={"positions": request.param})


def pretrained(folder, method="fedit", **options):
    model = {"name": "causal-lm", "path": folder, "new_tokens": 8, **options}
    return chains(model=model, method=method, partition={"clients": 2}, train={"lr": 0.01})


def all_logits(network, tokens):
    """The logits after each token of one text, with no padding and no cache."""
    output = network.body(torch.tensor([tokens]))
    return getattr(output, "logits", output)[0]


def test_the_tiny_model_has_42000_weights():
    assert len(start(chains()).server.weights) == 42_000


def test_the_loss_is_the_mean_over_the_traces_tokens_with_their_end(any_model):
    federation = start(any_model).server.federation
    network, source = federation.trainer.network.eval(), source_of(federation.test)
    losses = []
    for problem in problems_in(federation.test):
        prompt = source.tokenizer.prompt(problem.question)
        trace = source.tokenizer.trace(federation.spec.dataset.target(problem))
        logits = all_logits(network, prompt + trace)[len(prompt) - 1 : -1]
        losses.append(F.cross_entropy(logits, torch.tensor(trace), reduction="none"))
    batch = source.take(torch.arange(8))
    assert len(set(map(len, losses))) > 1
    for padding in (0, 5):  # 0 is also the pretrained models' end of a text
        batch[:, 0][batch[:, 1] == PADDING] = padding
        found = federation.spec.task.losses(network(batch)[0], None).mean()
        torch.testing.assert_close(found, torch.cat(losses).mean())


def test_a_cached_batch_writes_what_single_prompts_do_without_a_cache(any_model):
    server = start(any_model).server
    network, tokenizer = server.federation.trainer.network, source_of(server.federation.test)
    tokenizer, most = tokenizer.tokenizer, server.federation.spec.model.new_tokens
    prompts = [*map(Prompt, QUESTIONS), Prompt(QUESTIONS[0], "5 /3")]
    found, expected, (end,) = server.write(prompts), [], tokenizer.trace("")
    for question, beginning in prompts:
        prompt, text = tokenizer.prompt(question), tokenizer.trace(beginning, is_complete=False)
        while len(text) < most and end not in text:
            text.append(int(all_logits(network.eval(), prompt + text)[-1].argmax()))
        expected.append(tokenizer.text(text).strip())
    assert found == expected and len(set(found)) > 2


def test_an_endless_text_stops_where_the_model_ends(folders):
    tiny = start(chains(model={"new_tokens": 500})).server
    assert all(len(text.split()) <= 32 - 4 for text in tiny.write(list(map(Prompt, QUESTIONS))))
    server = start(pretrained(folders["gpt2"], new_tokens=500)).server
    short, long, full = server.write([Prompt("1" * length) for length in (180, 230, 300)])
    assert len(short) > len(long) > len(full) == 0


def test_a_problem_that_does_not_fit_is_refused():
    with pytest.raises(UserError, match=r"model.tokens: the problem .* takes 21 tokens"):
        start(chains(model={"tokens": 20}))


def test_a_chat_template_is_used_and_a_users_text_ends_nothing(folders, tmp_path):
    plain = PretrainedTokenizer(folders["llama"], 100)
    assert plain.text(plain.prompt("Why <end>?")) == "Question: Why <end>?\nAnswer:\n"
    assert plain.trace("a <end> b").count(0) == 1
    write_causal_model(tmp_path)
    template = "[{{ messages[0].content }}]{% if add_generation_prompt %} Reply:{% endif %}"
    (tmp_path / "chat_template.jinja").write_text(template)
    chat = PretrainedTokenizer(tmp_path, 100)
    assert chat.text(chat.prompt("Why?")) == "[Why?] Reply:"


def test_only_the_adapters_are_in_the_flat_vector(folders):
    # A block has four matrices of 16 by 16 and three of 16 by 32, and the rank is 8.
    assert len(start(pretrained(folders["llama"])).server.weights) == 2 * 8 * (4 * 32 + 3 * 48)


@pytest.mark.parametrize("family", FAMILIES)
def test_checkpointing_changes_no_weight(family, folders):
    plain, recomputed = (
        played(start(pretrained(folders[family], checkpointing=on))) for on in (False, True)
    )
    torch.testing.assert_close(recomputed.server.weights, plain.server.weights)


def test_in_bfloat16_the_base_is_halved_and_the_adapters_are_not(folders):
    given = pretrained(folders["llama"], bfloat16=True)
    network = start(given).server.federation.trainer.network
    kinds = {(each.requires_grad, each.dtype) for each in network.parameters()}
    assert kinds == {(False, torch.bfloat16), (True, torch.float32)}
    exact = fedcore.run(pretrained(folders["llama"])).metrics["loss"]
    assert fedcore.run(given).metrics["loss"] == pytest.approx(exact, rel=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["fedit", "ffa-lora", "fedex-lora", "flora", "flexlora"])
def test_peft_loads_an_adapter_that_gives_the_runs_loss(method, family, folders, tmp_path):
    given = pretrained(folders[family], method)
    result = fedcore.run(given, tmp_path / "run")
    export_model(tmp_path / "run", tmp_path / "adapter", Store.open())
    model = peft.AutoPeftModelForCausalLM.from_pretrained(tmp_path / "adapter")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folders[family])
    total, count = 0, 0
    for problem in problems_in(start(given).server.federation.test):
        prompt = tokenizer.encode(f"Question: {problem.question}\nAnswer:\n")
        trace = [*tokenizer.encode(f"{problem.trace} # {problem.answer} ."), 0]
        labels = torch.tensor([[-100] * len(prompt) + trace])
        total += len(trace) * model(torch.tensor([prompt + trace]), labels=labels).loss.item()
        count += len(trace)
    assert total / count == pytest.approx(result.metrics["loss"], rel=1e-5)
    untrained = fedcore.run(given | {"method": "lora-base"}).metrics["loss"]
    assert result.metrics["loss"] < 0.99 * untrained
    assert json.loads((tmp_path / "adapter.json").read_text())["run"] == result.name


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fedex-lora", "flora"])
def test_a_pretrained_base_that_changes_resumes_exactly(method, folders, tmp_path):
    given = pretrained(folders["gpt2"], method)
    assert_resumes_exactly(given | {"train": given["train"] | {"rounds": 4}}, tmp_path)


@pytest.mark.parametrize("method", ["flora", "trace-distillation"])
def test_the_tiny_model_is_loaded_as_the_run_left_it(method, tmp_path):
    given = chains(method=method, partition={"clients": 2})
    result, federation = fedcore.run(given, tmp_path), start(given).server.federation
    outputs, _ = fedcore.load_model(tmp_path)(source_of(federation.test).take(torch.arange(8)))
    sums, lengths = outputs.sum(0).tolist()
    assert sums / lengths == pytest.approx(result.metrics["loss"], rel=1e-5)


def test_fedsa_lora_has_no_model_to_export(tmp_path):
    fedcore.run(chains(method="fedsa-lora", partition={"clients": 2}), tmp_path)
    with pytest.raises(UserError, match="shared no model"):
        fedcore.load_model(tmp_path)


def test_a_folder_without_a_model_and_a_path_that_is_neither_are_refused(tmp_path):
    with pytest.raises(UserError, match="should be a folder, or a name"):
        resolve(pretrained("./no/such/folder"))
    (tmp_path / "config.json").write_text("{}")
    with pytest.raises(UserError, match="is no causal language model"):
        start(pretrained(str(tmp_path)))
