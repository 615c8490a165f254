"""A job as users write them, with Python in its plan."""

import pandas as pd
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from hubspark import job


@job
def spaces(posts: DataFrame) -> DataFrame:
    @F.pandas_udf("long")
    def count(texts: pd.Series) -> pd.Series:
        return texts.str.len() - texts.str.replace(" ", "").str.len()

    return posts.select("id", count("text").alias("spaces"))


if __name__ == "__main__":
    spaces.main()
