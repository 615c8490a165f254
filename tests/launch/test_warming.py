from hubspark.launch.warming import prepare_sql


def test_spark_has_every_part_that_is_prepared_and_still_parses(spark_session):
    prepare_sql(spark_session._jvm)  # a run would hide its failure

    assert spark_session.sql("SELECT 1 + 1").first()[0] == 2
