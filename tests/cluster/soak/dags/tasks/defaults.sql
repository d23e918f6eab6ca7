-- These tasks have default properties, but for the zone that a date parameter needs.

CREATE STREAM for_staging ON TABLE source VERSION AS OF 1 STRMPROPERTIES ('read_mode' = 'append');
CREATE STREAM for_staging_parent ON TABLE source VERSION AS OF 1 STRMPROPERTIES ('read_mode' = 'append');
CREATE TABLE stage_of_one (id BIGINT, payload STRING);
CREATE TABLE stage_of_two (id BIGINT, payload STRING);
CREATE TABLE copied_by_staging (id BIGINT, payload STRING);
CREATE TABLE copied_by_staging_child (id BIGINT, payload STRING);

-- Between the two statements, only the stage holds the rows, and the next run would overwrite it.
CREATE TASK staging SCHEDULE = '10 seconds' WHEN stream_has_data('for_staging')
AS BEGIN
  INSERT OVERWRITE TABLE /* staging */ stage_of_one SELECT id, payload FROM for_staging;
  INSERT INTO /* staging */ copied_by_staging SELECT id, payload FROM stage_of_one;
END;

CREATE TASK staging_parent SCHEDULE = '10 seconds' WHEN stream_has_data('for_staging_parent')
AS INSERT OVERWRITE TABLE /* staging_parent */ stage_of_two SELECT id, payload FROM for_staging_parent;

CREATE TASK staging_child AFTER staging_parent
AS INSERT INTO /* staging_parent */ copied_by_staging_child SELECT id, payload FROM stage_of_two;

-- Two statements, so that a repair which starts over doubles a row.
CREATE TASK dated SCHEDULE = 'USING CRON * * * * * UTC'
AS BEGIN
  INSERT INTO /* dated */ stamps VALUES ('dated', '${cyctime}', 1);
  INSERT INTO /* dated */ stamps VALUES ('dated', '${cyctime}', 2);
END;
