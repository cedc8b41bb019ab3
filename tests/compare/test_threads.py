from recon_assets.compare.threads import in_order


def test_work_is_taken_only_as_fast_as_results_are():
    taken = []

    def items():
        for number in range(1000):
            taken.append(number)
            yield number

    results = in_order(str, items(), jobs=3)
    assert [next(results), next(results)] == ["0", "1"]
    assert len(taken) <= 2 + 3
