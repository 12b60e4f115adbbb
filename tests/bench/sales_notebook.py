"""A notebook as an analyst writes it: make, clean, sum up, plot and model a year of sales."""

SOURCE = """
%matplotlib inline
import numpy as np, pandas as pd, polars as pl, matplotlib.pyplot as plt
---
rng, n = np.random.default_rng(0), 1_000_000
sales = pd.DataFrame({
    "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(0, 366, n), "D"),
    "shop": rng.choice([f"shop {i}" for i in range(40)], n),
    "price": rng.lognormal(3, 0.6, n).round(2),
    "units": rng.poisson(3, n),
    "discount": np.where(rng.random(n) < 0.1, np.nan, rng.random(n) * 0.3),
})
sales.head()
---
sales.info()
---
sales.describe()
---
sales["discount"] = sales["discount"].fillna(0)
sales["revenue"] = sales.price * sales.units * (1 - sales.discount)
---
sales.shape
---
by_shop = sales.groupby("shop").revenue.agg(["sum", "mean", "count"]).sort_values("sum")
by_shop.tail()
---
daily = sales.groupby("day").revenue.sum()
daily.rolling(7).mean().plot(title="Revenue");
---
plt.hist(sales.price, bins=80);
---
sales.to_parquet("sales.parquet")
---
frame = pl.read_parquet("sales.parquet")
frame.head()
---
monthly = frame.group_by("shop", pl.col("day").dt.month()).agg(pl.col("revenue").sum())
monthly.sort("revenue", descending=True).head(10)
---
frame.filter(pl.col("units") > 5).select(pl.col("price").median())
---
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import train_test_split
---
sample = sales.sample(30_000, random_state=0)
X, y = sample[["price", "units", "discount"]], sample.revenue
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=0)
---
line = Ridge().fit(X_train, y_train)
r2_score(y_test, line.predict(X_test))
---
forest = RandomForestRegressor(30, max_depth=10, random_state=0).fit(X_train, y_train)
---
predicted = forest.predict(X_test)
print(f"{r2_score(y_test, predicted):.3f}")
---
plt.scatter(y_test, predicted, s=2);
---
pd.Series(forest.feature_importances_, X.columns)
"""
CELLS = SOURCE.split("---")
