import json

from l2l.sweep import (
    choice,
    create_resolvers_map,
    generate_variants,
    grid_search,
    inject_placeholders,
    resolve_placeholders,
    sample_from,
    uniform,
)


def test_objects_become_placeholders_and_come_back():
    one, two, listed, resolvers = object(), object(), [1], create_resolvers_map()
    config = {
        "param2": grid_search([one, grid_search([(two, 1)])]),
        "param3": {"param4": two, "list": listed},
        "function": sample_from(lambda config: (config.param3.param4, config["later"])),
        "later": lambda spec: spec["param2"],
    }
    plain = inject_placeholders(config, resolvers)
    assert plain["param2"]["grid_search"][0] == ("__ref_ph", "07cb6238")
    assert plain["param3"]["param4"] == ("__ref_ph", "134aff3a")
    assert plain["function"][0] == "__fn_ph"
    assert config["param3"]["param4"] is two
    assert plain["param3"]["list"] is not listed

    first, second = (variant for _, variant in generate_variants(plain))
    first, inner = json.loads(json.dumps(first)), second["param3"]
    for variant, chosen in ((first, one), (second, (two, 1))):
        resolve_placeholders(variant, resolvers)
        assert variant == {
            "param2": chosen,
            "param3": {"param4": two, "list": [1]},
            "function": (two, chosen),
            "later": chosen,
        }
    assert second["param3"] is inner


def test_choices_are_searched_and_other_distributions_stay():
    thing, distribution, resolvers = object(), uniform(0, 1), create_resolvers_map()
    plain = inject_placeholders({"param2": choice([thing]), "rate": distribution}, resolvers)
    assert plain["rate"] is distribution
    ((_, variant),) = generate_variants(plain)
    assert variant["param2"] == ("__ref_ph", "07cb6238")
    resolve_placeholders(variant, resolvers)
    assert variant["param2"] is thing
