import numpy as np
import pandas as pd


def sales(rows=600, seed=0):
    """`y` depends on price, size and city, and not on the two noises."""
    rng = np.random.default_rng(seed)
    price, size, noise, other, error = rng.normal(size=(5, rows)).round(2)
    city = rng.choice(["Bern", "Genève", "007"], rows)
    y = (10 + 3 * price - 2 * size + 4 * (city == "007") + error).round(2)
    size[::40], city[::50] = np.nan, ""
    day = pd.date_range("2024-01-01", periods=rows // 4).repeat(4).strftime("%Y-%m-%d")
    return pd.DataFrame(
        {
            "day": day,
            "price": price,
            "size": size,
            "city": city,
            "noise": noise,
            "other": other,
            "y": y,
        }
    )
