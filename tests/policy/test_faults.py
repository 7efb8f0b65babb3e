"""Loading refuses what would hurt later, and says where and why."""

import pytest

from webhook.policy.faults import PolicyError
from webhook.policy.load import parse_policy

TYPE = "{name: a, vcpus: 2, memory: 8Gi}"
ENV = "attributes: {env: {key: env, values: [prd, dev]}, team: {key: team}}\ntiers: {prd: {}}\n"


def faults(text):
    with pytest.raises(PolicyError) as caught:
        parse_policy(text if isinstance(text, bytes) else text.encode(), "p.yaml")
    return caught.value.lines


def tier(body):
    return f"tiers: {{a: {{{body}}}}}"


def test_all_faults_come_at_once_each_at_its_line():
    assert faults("""\
defaultTier: smal
tiers:
  small:
    nodeSelecter: {a: b}
    tolerations:
      - {key: a, operator: Exists, value: b}
    fallback: [lage]
  large: {}
  large: {}
""") == [
        "p.yaml:1: defaultTier: no tier is named 'smal'; did you mean 'small'?",
        "p.yaml:4: tiers.small.nodeSelecter: unknown key; did you mean 'nodeSelector'?",
        "p.yaml:6: tiers.small.tolerations[0]: operator: Exists takes no value",
        "p.yaml:7: tiers.small.fallback[0]: no tier is named 'lage'; did you mean 'large'?",
        "p.yaml:9: tiers.large: duplicate key; it is already on line 8",
    ]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("apiVersion: poolfit.dev/v2", "expected 'poolfit.dev/v1'"),
        ("mode: enforce\nrescue: {after: 5}", "p.yaml:2: rescue.after: '5' has no unit"),
        ("moveBack:\n  minAge: 10", "p.yaml:2: moveBack.minAge: '10' has no unit"),
        ("moveBack:\n  atOnce: 0", "p.yaml:2: moveBack.atOnce"),
        ("moveBack:\n  window: 22:00", "p.yaml:2: moveBack.window: '22:00' is not a time of day"),
        ("moveBack: {window: '22:00-24:30'}", "is not a time of day"),
        ("moveBack: {window: '00:00-24:00'}", "ends when it starts"),
        ("tiers:\n  a: {}\n  b:\n    split: [{tier: a, percent: 100}]\n    strict: true", "p.yaml:5: tiers.b.strict"),
        (f"machines: {{resourceName: cpu, types: [{TYPE}]}}", "machines.resourceName: 'cpu' is no extended resource"),
        ("zzz: red", "unknown key; valid keys: apiVersion, mode"),
        ("- a", "a policy is a mapping"),
        ("tiers: [a]", "tiers: expected a mapping"),
        ("tiers: {}\n---\ntiers: {}", "p.yaml:3: a second document"),
        ("tiers: {auto: {}}", "'auto' is reserved"),
        ("tiers: {a: {}, A: {}}", "only by case"),
        ("tiers: {a b: {}}", "not a valid label value"),
        ("defaultTier: auto", "auto has no tier to choose from"),
        (tier("nodeSelector: {A.com/x: b}"), "not a valid key"),
        (tier("nodeSelector: {a: -b}"), "not a valid label value"),
        (tier('nodeSelector: {a: "b\\n"}'), "'b\\n' is not a valid label value"),
        (tier("nodeSelector: {a: }"), 'write "" for an empty one'),
        (tier('nodeSelector: {a: "{name}"}'), "only in the template"),
        (tier("nodeSelector: {a: b}, nodeLabels: {a: c}"), "contradicts the nodeSelector"),
        (tier("tolerations: [{value: b}]"), "without a key needs operator: Exists"),
        (tier("tolerations: {key: a, efect: NoSchedule}"), "did you mean 'effect'?"),
        (tier("tolerations: [{key: a, effect: noschedule}]"), "expected 'NoSchedule'"),
        (tier("tolerations: [{key: a, tolerationSeconds: 5}]"), "needs effect: NoExecute"),
        (tier("allocatable: {memory: 4GB}"), "write 4Gi for powers of 1024"),
        (tier("allocatable: {memory: 512m}"), "m means milli; write 512Mi"),
        (tier("allocatable: {cpu: 3920}"), "for millicores write 3920m"),
        (tier("allocatable: {cpu: 940, memory: 2810Mi}"), "For millicores write 940m"),
        ("skip: {ownerKinds: CronJob}", "never owns a pod itself; write Job"),
        (ENV + "rules: [{tier: prd, when: {cpu: {atLeast: }}}]", "has no bound"),
        (ENV + "rules: [{tier: prd}]\noverrides: [{replace: {prod: prd}}]", "no rule computes the name 'prod'"),
        ("mode:\u00a0audit\ntiers: {}", "p.yaml:1: a no-break space"),
        ("tiers:\n\u00a0 a: {}", "p.yaml:2: a no-break space"),
        ("```yaml\ntiers: {}\n```", "p.yaml:1: this is a Markdown fence"),
        ('// tiers\n{"tiers": {}}', "p.yaml:1: // begins no comment"),
        (tier("allocatable: {memroy: 1Gi}"), "did you mean 'memory'?"),
        (tier("allocatable: {gpu: 1}"), "as in nvidia.com/gpu"),
        (tier("allocatable: {cpu: 1}, reserved: {cpu: 1}"), "leaves nothing for pods"),
        (tier("price: -1"), "greater than or equal to 0"),
        (tier("price: nan"), "price"),
        (tier("fallback: a"), "cannot fall back to itself"),
        (tier("namespaces: [Team_*]"), "can match no namespace"),
        ("tiers: {a: {allocatable: {cpu: 1}, price: 1}, b: {allocatable: {cpu: 1}}}", "all of its tiers or on none"),
        ("template: {nodeSelector: {a: b}}", 'no value has "{name}"'),
        ("template: {nodeSelector: {a: {name}}}", 'quote the value: "{name}"'),
        ("attributes: {cpu: {key: a}}", "reserved for the pod's size"),
        ("attributes: {a: {key: a, default: x, values: [y]}}", "not among the values of a"),
        (ENV + "rules: [{tier: prod}]", "no tier is named 'prod'; did you mean 'prd'?"),
        (ENV + 'rules: [{tier: "{env}"}]', "can compute 'dev', which is no tier"),
        (ENV + 'rules: [{tier: "{team}"}]', "{team} can be anything"),
        (ENV + 'rules: [{tier: "{teem}"}]', "did you mean 'team'?"),
        (ENV + "rules: [{tier: prd, when: {evn: prd}}]", "did you mean 'env'?"),
        (ENV + "rules: [{tier: prd, when: {env: stg}}]", "'stg' is not among the values of env"),
        (ENV + "rules: [{tier: prd, when: {cpu: {above: 2, below: 1}}}]", "no pod can be in this range"),
        (ENV + "rules: [{tier: prd, when: {ratio: {above: 1:4}}}]", "not a ratio"),
        (ENV + "rules: [{tier: prd, name: a}, {tier: prd, name: a}]", "an earlier rule is also named a"),
        (ENV + 'rules: [{tier: "{p}", parts: {p: [{value: prd, when: {env: prd}}]}}]', "the last choice takes no when"),
        (ENV + "overrides: [{replace: {prd: x}}]", "no tier is named 'x'"),
        ("machines: {types: [{name: a, vcpus: 2, memory: 8}]}", "has no unit, so it is 8 bytes; write 8Gi"),
        ("machines: {default: a, types: [{name: a, memory: 8Gi}]}", "machines.types[0]: vcpus is missing"),
        ("machines: {types: [{name: a, vcpus: 2, memory: 8Gi, arch: x86_64}]}", "calls this architecture amd64"),
        (f"machines: {{types: [{TYPE}, {TYPE}]}}", "listed twice"),
        (f"machines: {{types: [{TYPE}], default: b}}", "'b' is not among the types"),
        (f"machines: {{types: [{TYPE}], tier: b}}", "no tier is named 'b'"),
        (f"machines: {{types: [{TYPE}], strategy: cheapest}}", "needs every price"),
        (
            f"machines: {{types: [{TYPE}, {{name: b, vcpus: 1, memory: 1Gi, arch: arm64}}]}}",
            "machines.default: missing",
        ),
        ("tiers:\n\ta: {}", "p.yaml:2: a tab is used for indentation"),
        ("mode: {{ .Values.mode }}", "p.yaml:1: this looks like an unrendered Helm template"),
        ("tiers:\n{{- range .Values.tiers }}\n  a: {}", "p.yaml:2: this looks like an unrendered Helm template"),
        ('mode: "{{ .Values.mode }}"', "unrendered Helm template"),
        (tier("namespaces: *-team"), "p.yaml:1"),
        ("tiers: &a {b: *a}", "no complete anchor"),
        ("mode: !!python/name:os.system x", "has no meaning here"),
        ("mode: \x07", "does not allow the character"),
        ("tiers: " + "[" * 100_000, "nest"),
        ("x-0: &a0 [x]\n" + "".join(f"x-{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30)), "aliases expand"),
        ("".join(f"{' ' * n}a:\n" for n in range(200)), "nested more than 100 deep"),
        (b"\x1f\x8b\x08\x00\x00", "not a text file"),
    ],
    ids=lambda value: ascii(value[:40]),
)
def test_each_fault_is_told_once(text, words):
    [line] = faults(text)
    assert words in line
    assert line.startswith("p.yaml")
